"""The tuner: when a round runs, how it trains, whether its candidate is promoted, and rolling back."""
