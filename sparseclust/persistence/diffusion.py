"""The keys of DiffusionClustering in a model file."""

from sparseclust.diffusion import DiffusionClustering
from sparseclust.diffusion.calibration import Calibration
from sparseclust.diffusion.levels import ClusterCount, Levels
from sparseclust.diffusion.likelihoods import LinearModel
from sparseclust.diffusion.outliers import FeatureSpread, OutlierModel
from sparseclust.diffusion.predict import Classifier
from sparseclust.diffusion.selection import Candidate
from sparseclust.diffusion.spatial import Domains
from sparseclust.diffusion.summary import Support
from sparseclust.diffusion.weighting import Weighting
from sparseclust.persistence.fields import (
    ABSENT,
    Array,
    Estimator,
    Items,
    Key,
    Record,
    Sparse,
    Value,
    optional,
)
from sparseclust.persistence.schema import COMMON, COMPONENTS, PREPROCESSOR


def _linear(n_outputs: str) -> Record:
    weights, offsets = Key("weights", Array("", n_outputs)), Key("offsets", Array(n_outputs))
    return Record("linear", LinearModel, weights, offsets)


# The size kb counts the clusters of the base level, and k those of the level that is shown.
LEVELS = Record(
    "levels",
    Levels,
    Key("labels", Array("l", "n", kinds="i")),
    Key("base", Value(int)),
    Key("memberships", Sparse("n", "kb")),
    Key("stabilities", Array("l")),
    Key("numbers", optional(Array("kb", kinds="i"))),
)
CALIBRATION = Record(
    "calibration", Calibration, Key("power", Value(float)), Key("weight", Value(float))
)
CLASSIFIER = Record(
    "classifier",
    Classifier,
    Key("log_priors", Array("kb")),
    Key("counts", optional(_linear("kb"))),
    Key("coordinates", optional(_linear("kb"))),
    Key("affinities", optional(Sparse("kb", "kb"))),
    Key("edge_weight", Value(float)),
    Key("own_share", Value(float)),
    Key("messages", Sparse("n", "kb")),
    Key("calibration", CALIBRATION, default=Calibration()),
)
SPREAD = Record(
    "spread",
    FeatureSpread,
    Key("means", Array("kb", "wo")),
    Key("whitening", Array("wo", "wo")),
    Key("typical", Array("kb")),
    Key("deviation", Value(float)),
)
OUTLIERS = Record(
    "outliers",
    OutlierModel,
    Key("features", optional(SPREAD)),
    Key("inside", Array("kb")),
    Key("dispersion", Value(float)),
)
WEIGHTING = Record(
    "weighting",
    Weighting,
    Key("kind", Value(str)),
    Key("median", Value(float)),
    Key("unit", Value(float)),
)
CANDIDATE = Record(
    "candidate",
    Candidate,
    Key("view", Value(str)),
    Key("scale", Value(float)),
    Key("feature_gain", Value(float)),
    Key("edge_gain", Value(float)),
    Key("score", Value(float)),
)
COUNT = Record(
    "count",
    ClusterCount,
    Key("n_clusters", Value(int)),
    Key("explained", Value(float)),
    Key("stability", Value(float)),
    Key("is_clear", Value(bool)),
)
SUPPORT = Record("support", Support, Key("features", Value(float)), Key("graph", Value(float)))
DOMAINS = Record(
    "domains",
    Domains,
    Key("components", COMPONENTS),
    Key("scale", Value(float)),
    Key("axes", Array("p", "")),
    Key("smoothed", _linear("kd")),
    Key("own", optional(_linear("kd"))),
    Key("calibration", CALIBRATION),
)
DIFFUSION = Estimator(
    "DiffusionClustering",
    DiffusionClustering,
    *(key for key in COMMON if key.name != "n_features"),
    Key("n_features", Value(int), "n_features_in_"),  # not d, if batches were corrected first
    Key("n_clusters", Value(int, size="k"), "n_clusters_"),
    Key("cluster_numbers", Array("k", kinds="i"), "cluster_numbers_"),
    Key("levels", LEVELS, "_levels"),
    Key("level", Value(int), "level_"),
    Key("confidence", Array("n"), "confidence_"),
    Key("is_graph_only", Value(bool), "_is_graph_only"),
    Key("weighting", WEIGHTING, "_weighting"),
    Key("preprocessor", optional(PREPROCESSOR), "_preprocessor"),
    Key("projection", optional(_linear("e")), "_projection"),
    Key("domains", optional(DOMAINS), "_domains", None),
    Key("smooths", Value(bool), "_smooths"),
    Key("classifier", CLASSIFIER, "_classifier"),
    Key("outliers", optional(OUTLIERS), "_outliers", None),
    Key("outlier_scores", Array("n"), "outlier_scores_", ABSENT),
    Key("is_recut", Value(bool), "_is_recut"),
    Key("candidates", Items(CANDIDATE), "candidates_"),
    Key("chosen", Items(CANDIDATE), "chosen_"),
    Key("cluster_counts", Items(COUNT), "cluster_counts_"),
    Key("support", SUPPORT, "support_"),
    Key("driver", Value(str), "driver_"),
    Key("structure", Value(str), "structure_"),
    Key("has_structure", Value(bool), "_has_structure"),
    Key("account", Value(list[str]), "_account"),
    Key("summary", Value(str), "summary_"),
)
