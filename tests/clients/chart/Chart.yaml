apiVersion: v2
name: sites
version: 0.1.0
