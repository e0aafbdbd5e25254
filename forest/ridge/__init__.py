"""The kernel ridge, which is solved in closed form, and its blend with the trees."""
