"""`marts` holds answers. Rates are fractions from 0 to 1."""
