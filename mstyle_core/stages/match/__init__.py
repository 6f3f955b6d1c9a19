"""Which part of the painting stands for which part of the photo, and where the people are."""
