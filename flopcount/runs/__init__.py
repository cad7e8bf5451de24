"""`train`: a whole run on real data, with its time predicted and measured."""
