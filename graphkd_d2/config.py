"""The ``GRAPHKD`` config node."""

from detectron2.config import CfgNode, get_cfg

from read_d2.render.settings import RenderSettings

# Each distillation loss has a key GRAPHKD.LOSS.<name>_WEIGHT, and is logged under this name.
LOSSES = {
    "NONTEXT": "loss_kd_node_nontext",
    "TEXT": "loss_kd_node_text",
    "EDGE": "loss_kd_edge",
    "LOGIT": "loss_kd_logit",
    "FEATURE": "loss_kd_feature",
}


def add_graphkd_config(cfg: CfgNode) -> None:
    """Add our keys to a Detectron2 config. ``docs/config.md`` describes them."""
    node = cfg.GRAPHKD = CfgNode()
    # Filled in from the training data.
    node.CLASS_NAMES = []
    # Also filled in: pairs of an outer and an inner class whose blocks nest in the labels.
    node.NESTED_CLASSES = []
    # Also filled in: a digest of the data, so that a run is not resumed on other data.
    node.DATA_DIGEST = ""
    # Loading a .pkl file runs whatever code it holds.
    node.ALLOW_PICKLE = False

    node.BACKBONE = CfgNode()
    node.BACKBONE.TIMM_NAME = ""
    # Start from timm's ImageNet weights, unless MODEL.WEIGHTS is set.
    node.BACKBONE.PRETRAINED = True
    # Start from the teacher's instead, if its backbone is the same timm network.
    node.BACKBONE.FROM_TEACHER = False
    # Layers of attention across the page, on TimmPyramid's coarsest level.
    node.BACKBONE.CONTEXT_LAYERS = 0

    node.HEADS = CfgNode()
    # The graph layer before the classifier (end of section 3.5).
    node.HEADS.GCN = False
    # At inference, PageProposer passes on only cells that score above this.
    node.HEADS.PROPOSAL_THRESHOLD = 0.1
    # At inference, PageROIHeads run their last stage twice, and let matching boxes vote.
    node.HEADS.SHARPEN = False

    node.TEACHER = CfgNode()
    # A zoo name or an exported folder; or else CONFIG and WEIGHTS. With neither, no distillation.
    node.TEACHER.MODEL = ""
    node.TEACHER.CONFIG = ""
    node.TEACHER.WEIGHTS = ""
    # For each teacher class in turn, the data's name for it; "" counts it as background.
    node.TEACHER.LABEL_MAP = []

    node.GRAPH = CfgNode()
    # How nodes are split into text and non-text (section 3.2): "label" or "covariance".
    node.GRAPH.SPLITTER = "label"
    # By default, those that the dataset names, or else those whose names are known to mean text.
    # With none, nodes are split by covariance.
    node.GRAPH.TEXT_CLASSES = []
    node.GRAPH.COVARIANCE_THRESHOLD = 0.8
    # Algorithm 1, and its threshold t on the teacher's cross-entropy.
    node.GRAPH.INDEXING = True
    node.GRAPH.INDEXING_THRESHOLD = 0.6
    # Text nodes closer than this edge distance become one (section 3.2).
    node.GRAPH.MERGING = True
    node.GRAPH.MERGING_DISTANCE = 0.1

    # A weight of 0 switches its loss off.
    node.LOSS = CfgNode()
    # "l1", "l2", "cosine" or "mahalanobis".
    node.LOSS.NODE_DISTANCE = "cosine"
    node.LOSS.EDGE_DISTANCE = "mahalanobis"
    # lambda_1, alpha and lambda_3 of equation 2, with gradients of like size: docs/graphkd.md.
    node.LOSS.NONTEXT_WEIGHT = 3.6
    node.LOSS.TEXT_WEIGHT = 36.0
    node.LOSS.EDGE_WEIGHT = 0.9
    # lambda_2 = alpha * N_nontext / N_text, and not alpha alone.
    node.LOSS.ADAPTIVE_TEXT_WEIGHT = True
    node.LOSS.LOGIT_WEIGHT = 0.5
    node.LOSS.TEMPERATURE = 2.0
    # The standardised pyramid loss, on the levels in MODEL.RPN.IN_FEATURES.
    node.LOSS.FEATURE_WEIGHT = 12.0

    node.INPUT = CfgNode()
    # Training pages are scaled and stretched by up to these factors, either way.
    node.INPUT.SCALE_JITTER = 1.2
    node.INPUT.STRETCH_JITTER = 1.25
    # The share of training pages whose contrast, tint, sharpness and noise are changed.
    node.INPUT.TONE_PROBABILITY = 0.5
    # Decoded pages kept in memory by each loading process.
    node.INPUT.CACHE_MB = 2048

    node.SYNTHETIC = CfgNode()
    # The share of training pages that are freshly painted ones.
    node.SYNTHETIC.RATIO = 0.0
    # They stop after this share of the run, which so ends on the real labels' conventions.
    node.SYNTHETIC.UNTIL = 1.0
    # With a name, COUNT stored pages are also registered as a dataset.
    node.SYNTHETIC.NAME = ""
    node.SYNTHETIC.COUNT = 1000
    node.SYNTHETIC.SEED = 0
    # A READ generator's name or folder, or "columns" for the probabilistic baseline.
    node.SYNTHETIC.MODEL = "read_doclaynet_v1"
    # Pairs of a class name and the share of pages that is sure to hold it.
    node.SYNTHETIC.WITH_CLASSES = []
    # The fields of read_d2.render.RenderSettings. Regions are cut from DATASETS.TRAIN.
    node.SYNTHETIC.SIZE = RenderSettings.size
    node.SYNTHETIC.REGION_SHARE = RenderSettings.region_share
    node.SYNTHETIC.SCAN_SHARE = RenderSettings.scan_share
    node.SYNTHETIC.ORNATE_SHARE = RenderSettings.ornate_share
    node.SYNTHETIC.UNUSUAL_SHARE = RenderSettings.unusual_share
    node.SYNTHETIC.FONTS = ""
    node.SYNTHETIC.TEXTS = ""
    node.SYNTHETIC.PHOTOS = ""
    node.SYNTHETIC.PAINTERS = []

    node.UNLABELLED = CfgNode()
    # Images, PDFs and folders, on which the teacher's boxes stand in for labels.
    node.UNLABELLED.PAGES = []
    # The COCO file of those boxes. Filled in; or set it in place of PAGES to use it again.
    node.UNLABELLED.BOXES = ""
    # Their share of the training pages; all of them if DATASETS.TRAIN is empty.
    node.UNLABELLED.RATIO = 0.3
    # 0 for the threshold that came with the teacher's weights, or else 0.5.
    node.UNLABELLED.SCORE_THRESHOLD = 0.0
    # Label only a sample of this many; 0 for all.
    node.UNLABELLED.MAX_PAGES = 0

    node.SOLVER = CfgNode()
    # Train for this long, in place of SOLVER.MAX_ITER steps; 0 for steps.
    node.SOLVER.MINUTES = 0.0
    # How many of the periodic checkpoints stay on disk; 0 for all.
    node.SOLVER.KEPT_CHECKPOINTS = 0
    # Train in bfloat16 if the device computes in it natively.
    node.SOLVER.BF16 = True
    # Muon for the hidden layers; or else AdamW for all.
    node.SOLVER.MUON = False
    node.SOLVER.MAX_GRAD_NORM = 10.0
    # The decay of the weight average; 0 switches it off.
    node.SOLVER.WEIGHT_AVERAGE = 0.998
    # The average covers at most about this share of the steps so far.
    node.SOLVER.AVERAGE_SPAN = 0.1


def default_config() -> CfgNode:
    """Detectron2's defaults with ours."""
    cfg = get_cfg()
    add_graphkd_config(cfg)
    return cfg
