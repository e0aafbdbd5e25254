"""The voice that is solved in closed form, and its blend with the trees."""
