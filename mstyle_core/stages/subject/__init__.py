"""Finding the subject, and the band along its outline."""
