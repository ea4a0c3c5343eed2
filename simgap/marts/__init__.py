"""One module a mart: plain functions from the facts to its rows. `schemas` says what the rows hold."""
