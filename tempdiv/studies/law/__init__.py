"""One window of recent tasks for every kind of drift, and what it forecasts."""

FIGURES = ("collapse",)

CAPTIONS = {"collapse": "The share against the number of tasks seen within a window of steps."}
