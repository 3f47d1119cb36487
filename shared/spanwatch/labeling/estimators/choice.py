"""The estimator that a model's options name."""

from spanwatch.labeling.estimators.discriminative import DiscriminativeEstimator
from spanwatch.labeling.estimators.estimator import Estimator
from spanwatch.labeling.estimators.paper import PaperEstimator
from spanwatch.labeling.options import Options


def estimator_for(options: Options) -> Estimator:
    return PaperEstimator(options.tokens) if options.paper else DiscriminativeEstimator(options.tokens)
