"""Events in, recommendations out."""

from recocluster.serving.observing import Expired
from recocluster.serving.recommending import Interest, Recommendation, Serving

__all__ = ["Expired", "Interest", "Recommendation", "Serving"]
