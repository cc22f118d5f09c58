"""The page on which readers rate images, its server, and the dashboard's panels on their ratings."""
