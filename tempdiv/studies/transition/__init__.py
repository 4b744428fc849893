"""From memorising to generalising as M grows (Effiezal Aswadi et al. 2026, §4)."""

FIGURES = ("transition", "threshold", "instability")

CAPTIONS = {
    "threshold": "On the left, the score and its two parts against M. Each one's threshold is "
    "where it crosses the dashed line, and is shown on the right with its interval.",
    "transition": "The error against M, and the distance Δ from the model's predictions to each "
    "rule's. The upper row is on training tasks, and the lower on new ones.",
    "score-diagram": "The mean score over seeds, for each M and in the course of training.",
    "skill-diagram": "The mean skill over seeds, for each M and in the course of training.",
    "share-diagram": "The mean share over seeds, for each M and in the course of training.",
    "instability": "The losses where a seed left the others' path, or most are like neither rule.",
}
