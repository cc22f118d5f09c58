"""The study file, its sweep, and each stage of the work as a plain function. Import the module that you need."""

STAGES = ("anatomy", "projections", "images", "features", "scores", "results")
#: The stages whose tasks each belong to one anatomy.
ANATOMY_STAGES = STAGES[:4]
