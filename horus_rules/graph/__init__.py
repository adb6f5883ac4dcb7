"""The schema of the graph, its tables, and the SQL store over them."""
