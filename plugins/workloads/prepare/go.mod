module prepare

go 1.26.0
