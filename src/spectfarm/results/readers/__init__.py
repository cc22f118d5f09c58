"""Human-reader studies: drawing one from a store, its ratings, their analysis, and the model observer beside them."""
