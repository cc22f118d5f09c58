"""Files of other programs, to and from arrays. Import the module for the format that you need."""
