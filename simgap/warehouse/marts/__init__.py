"""One file a mart: its contract, and the function that gives its rows. `registry` lists them."""
