"""How the drift that a model needs varies with SGD's rate (Effiezal Aswadi et al. 2026, §6.5)."""

FIGURES = ("descent",)

CAPTIONS = {"skill": "The skill against the rate of drift, for each learning rate."}
