package main

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"
)

// The manager's methods that only a process has a use for.
var processMethods = []string{"Start", "AddHealthzCheck", "AddReadyzCheck", "AddMetricsServerExtraHandler"}

func identifiers(node ast.Node) (all []*ast.Ident) {
	for inner := range ast.Preorder(node) {
		if name, is := inner.(*ast.Ident); is {
			all = append(all, name)
		}
	}
	return all
}

func mentions(node ast.Node, isWanted func(*ast.Ident) bool) bool {
	return slices.ContainsFunc(identifiers(node), isWanted)
}

// root is the variable that an expression is a part of, as x is of x.y[0].
func root(expression ast.Expr) *ast.Object {
	return identifiers(&ast.CompositeLit{Elts: []ast.Expr{expression, ast.NewIdent("_")}})[0].Obj
}

// changes lists the variables that a statement declares or may change.
func changes(statement ast.Stmt) (changed []*ast.Object) {
	for node := range ast.Preorder(statement) {
		switch node := node.(type) {
		case *ast.AssignStmt:
			for _, target := range node.Lhs {
				changed = append(changed, root(target))
			}
			if target, _ := node.Lhs[0].(*ast.Ident); len(node.Lhs) == 1 && target != nil && (isErr(target) || target.Name == "_") {
				changed = append(changed, touchedBy(node.Rhs[0])...)
			}
		case *ast.ValueSpec:
			for _, name := range node.Names {
				changed = append(changed, name.Obj)
			}
		case *ast.TypeSpec:
			changed = append(changed, node.Name.Obj)
		case *ast.UnaryExpr:
			if node.Op == token.AND {
				changed = append(changed, root(node.X))
			}
		case *ast.ExprStmt:
			changed = append(changed, touchedBy(node.X)...)
		}
	}
	return changed
}

// touchedBy is for a call whose result is at most an error. It is made for its effect: on its receiver, or on what it is
// given.
func touchedBy(expression ast.Expr) (touched []*ast.Object) {
	if call, is := expression.(*ast.CallExpr); is && !isLogging(call) {
		for _, name := range identifiers(call) {
			touched = append(touched, name.Obj)
		}
	}
	return touched
}

// isForProcess reports whether a statement does nothing with the manager but start it, probe it or give it certificates.
func isForProcess(statement ast.Stmt, manager *ast.Object) bool {
	isCertificate := func(name *ast.Ident) bool { return strings.Contains(strings.ToLower(name.Name), "certwatcher") }
	isFound, isSetUp := false, false
	ast.Inspect(statement, func(node ast.Node) bool {
		if call, is := node.(*ast.CallExpr); is {
			if method, is := call.Fun.(*ast.SelectorExpr); is && root(method.X) == manager {
				if slices.Contains(processMethods, method.Sel.Name) || (method.Sel.Name == "Add" && mentions(call, isCertificate)) {
					isFound = true
					return false
				}
			}
		}
		name, _ := node.(*ast.Ident)
		isSetUp = isSetUp || (name != nil && name.Obj == manager)
		return true
	})
	return isFound && !isSetUp
}

func isLogging(call *ast.CallExpr) bool {
	return mentions(call.Fun, func(name *ast.Ident) bool {
		return slices.Contains([]string{"Info", "Error", "SetLogger", "Printf", "Println"}, name.Name)
	})
}

func isErr(name *ast.Ident) bool { return name.Name == "err" }

func isErrorCheck(statement ast.Stmt) bool {
	check, is := statement.(*ast.IfStmt)
	return is && check.Init == nil && mentions(check.Cond, isErr)
}

// slice keeps the statements that make the manager and set things up with it, and those that they depend on.
func slice(body []ast.Stmt, made int) (kept []ast.Stmt) {
	manager := root(body[made].(*ast.AssignStmt).Lhs[0])
	isKept, needed := make([]bool, len(body)), map[*ast.Object]bool{}
	keep := func(index int) {
		isKept[index] = true
		for _, name := range identifiers(body[index]) {
			needed[name.Obj] = name.Obj != nil && name.Obj != manager && !isErr(name) && name.Obj.Kind != ast.Fun
		}
	}
	for index, statement := range body {
		usesManager := mentions(statement, func(name *ast.Ident) bool { return name.Obj == manager })
		if index == made || (index > made && usesManager && !isForProcess(statement, manager)) {
			keep(index)
		}
	}
	for index := 0; index < len(body); index++ {
		isCheck := index > 0 && isKept[index-1] && isErrorCheck(body[index])
		isNeeded := slices.ContainsFunc(changes(body[index]), func(own *ast.Object) bool { return needed[own] })
		if !isKept[index] && (isCheck || isNeeded) && !isForProcess(body[index], manager) {
			keep(index)
			index = -1
		}
	}
	for index, statement := range body {
		if isKept[index] {
			kept = append(kept, statement)
		} else if _, is := statement.(*ast.ReturnStmt); is {
			kept = append(kept, &ast.ReturnStmt{Results: []ast.Expr{ast.NewIdent("nil")}[:len(statement.(*ast.ReturnStmt).Results)]})
		}
	}
	return declareErr(kept)
}

// declareErr makes up for a declaration of err that has been left out.
func declareErr(body []ast.Stmt) []ast.Stmt {
	for _, statement := range body {
		for _, name := range identifiers(statement) {
			if !isErr(name) || name.Obj == nil {
				continue
			}
			if at := name.Obj.Pos(); !slices.ContainsFunc(body, func(own ast.Stmt) bool { return own.Pos() <= at && at < own.End() }) {
				spec := &ast.ValueSpec{Names: []*ast.Ident{ast.NewIdent("err")}, Type: ast.NewIdent("error")}
				return slices.Insert(body, 0, ast.Stmt(&ast.DeclStmt{Decl: &ast.GenDecl{Tok: token.VAR, Specs: []ast.Spec{spec}}}))
			}
		}
	}
	return body
}

// declared gives the names that make a top-level declaration needed. A method goes with its type.
func declared(declaration ast.Decl) (names []*ast.Ident) {
	switch declaration := declaration.(type) {
	case *ast.FuncDecl:
		if declaration.Recv != nil {
			return identifiers(declaration.Recv.List[0].Type)
		}
		return []*ast.Ident{declaration.Name}
	case *ast.GenDecl:
		for _, spec := range declaration.Specs {
			switch spec := spec.(type) {
			case *ast.ValueSpec:
				names = append(names, spec.Names...)
			case *ast.TypeSpec:
				names = append(names, spec.Name)
			}
		}
	}
	return names
}

// neededBy gives the package's init functions, and the other declarations that they and this function use.
func neededBy(function *ast.FuncDecl, files []*ast.File) []ast.Decl {
	var all []ast.Decl
	for _, file := range files {
		all = append(all, file.Decls...)
	}
	used, isKept := map[string]bool{"init": true}, map[ast.Decl]bool{}
	for queue := []ast.Decl{function}; len(queue) > 0; queue = queue[1:] {
		for _, name := range identifiers(queue[0]) {
			used[name.Name] = name.Name != "main"
		}
		for _, declaration := range all {
			isUsed := slices.ContainsFunc(declared(declaration), func(name *ast.Ident) bool { return used[name.Name] })
			if isUsed && declaration != function && !isKept[declaration] {
				isKept[declaration] = true
				queue = append(queue, declaration)
			}
		}
	}
	return slices.DeleteFunc(all, func(declaration ast.Decl) bool { return !isKept[declaration] })
}
