"""The dashboard, in a real browser. This is a package so that its files share one browser and one service."""
