"""Stage one: the reversible network and its linear transform."""
