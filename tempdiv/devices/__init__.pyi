from .batching import one_at_a_time as one_at_a_time
from .precision import full_precision as full_precision
