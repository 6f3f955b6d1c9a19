"""Brushwork: the picture's forms, redrawn in the painter's hand."""
