"""Three-way merge of graphs, by property and by edge."""
