"""What a model is like in the course of training (Effiezal Aswadi et al. 2026, §5)."""

FIGURES = ("tracking", "histograms")

CAPTIONS = {
    "score": "The score of each evaluation, in the course of training.",
    "skill": "The skill on new tasks, in the course of training.",
    "energy": "How far the model's implicit prior is from its tasks, and from the true prior.",
    "prior": "The model's implicit prior over tasks, in the course of training.",
    "histograms-*": "The models' implicit priors over tasks, in the course of training.",
    "attention": "What each attention head looks at, on new tasks.",
    "distances": "How far the model's predictions are from each rule's, in the course of training.",
    "tracking*": "How far the models are from each rule, in the course of training.",
    "*": "Each attention head's score for one pattern, in the course of training.",
}
