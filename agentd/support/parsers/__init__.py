"""The processes behind `confined`, and whose turn it is in them."""
