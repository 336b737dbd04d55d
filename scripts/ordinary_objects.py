"""Objects as people really save them, from which scripts/allow_list.py learns and checks names."""

import argparse
import collections
import datetime
import functools
import pathlib
import random
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

np, pd = import_module("numpy"), import_module("pandas")
Named = Iterator[tuple[str, Any]]

X = np.random.RandomState(0).rand(30, 4) + 0.1
Y = np.arange(30) % 2
TEXTS = ["red fish", "blue fish", "old boat"] * 10
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(kind=pd.Categorical(["x", "y", "z"] * 10))


def sk(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"sklearn.{module}"), attribute)


def _fitted(make: Callable[[], Any]) -> Any:
    """Fitted on the first kind of data that it takes."""
    wide = np.random.RandomState(0).rand(30, 30)
    inputs = [(X, Y), (X, np.c_[Y, 1 - Y]), (X, Y + 1.0), (X[:, 0], Y), (Y,), (TEXTS, Y)]
    inputs += [([{"a": 1}, {"b": 2}],), ([[1], [2]],), (wide @ wide.T, Y), (np.r_[X, X + 1],)]
    for arguments in inputs:
        with suppress(Exception):
            return make().fit(*arguments)
    raise RuntimeError(f"could not fit {make}")


def default_estimators() -> Named:
    """Every estimator of scikit-learn, with only the arguments that it cannot do without."""
    for module in ("enable_iterative_imputer", "enable_halving_search_cv"):
        import_module(f"sklearn.experimental.{module}")
    classifier, regressor = sk("linear_model.LogisticRegression"), sk("linear_model.Ridge")
    scaler = sk("preprocessing.StandardScaler")
    for name, kind in sk("utils.all_estimators")():
        inner = regressor if "Regress" in name else classifier
        required = {
            "ColumnTransformer": ([("a", scaler(), [0])],),
            "FeatureUnion": ([("a", scaler())],),
            "Pipeline": ([("a", scaler()), ("b", inner())],),
            "FrozenEstimator": (classifier().fit(X, Y),),
            # By default these need thousands of features, and are then hundreds of megabytes.
            "GaussianRandomProjection": (2,),
            "SparseRandomProjection": (2,),
            "SparseCoder": (X[:3],),
            "SelfTrainingClassifier": (inner(),),
        }.get(name, ())
        if name.endswith("SearchCV"):
            required = (inner(), {"C": [1.0, 2.0]})
        elif name.startswith(("Stacking", "Voting")):
            required = ([("a", inner())],)
        try:
            kind(*required)
        except TypeError:
            required = (inner(),)
        if name.endswith("Chain"):
            required = (inner(),)
        yield name, _fitted(functools.partial(kind, *required))


def configured_estimators() -> Named:
    tree, svc = sk("tree.DecisionTreeClassifier"), sk("svm.SVC")
    kernels, stats = import_module("sklearn.gaussian_process.kernels"), import_module("scipy.stats")
    options = {
        "linear_model.SGDClassifier": ("loss", "log_loss modified_huber squared_hinge huber"),
        "linear_model.SGDRegressor": ("loss", "epsilon_insensitive squared_epsilon_insensitive"),
        "ensemble.GradientBoostingRegressor": ("loss", "absolute_error huber quantile"),
        "ensemble.GradientBoostingClassifier": ("loss", "exponential"),
        "ensemble.HistGradientBoostingRegressor": ("loss", "absolute_error poisson"),
        "neighbors.KNeighborsClassifier": ("metric", "manhattan chebyshev cosine canberra hamming"),
        "neighbors.NearestNeighbors": ("algorithm", "ball_tree kd_tree brute"),
        "neural_network.MLPClassifier": ("solver", "sgd lbfgs"),
        "calibration.CalibratedClassifierCV": ("method", "isotonic"),
        "preprocessing.KBinsDiscretizer": ("encode", "ordinal"),
        "linear_model.LogisticRegressionCV": ("scoring", "roc_auc neg_log_loss"),
    }
    for name, (option, values) in options.items():
        for value in values.split():
            yield f"{name}-{value}", _fitted(functools.partial(sk(name), **{option: value}))
    kernel = 2.0 * kernels.Matern() ** 2 + kernels.WhiteKernel() + kernels.DotProduct()
    yield "kernels", sk("gaussian_process.GaussianProcessRegressor")(kernel).fit(X, Y)
    yield "three-classes", sk("ensemble.GradientBoostingClassifier")().fit(X, np.arange(30) % 3)
    scoring = {"f": sk("metrics.make_scorer")(sk("metrics.fbeta_score"), beta=2), "a": "roc_auc"}
    split = sk("model_selection.RepeatedStratifiedKFold")(n_splits=2, n_repeats=1)
    grid = {"max_depth": range(1, 3), "criterion": ("gini", "entropy")}
    search = sk("model_selection.GridSearchCV")(tree(), grid, scoring=scoring, refit="f", cv=split)
    yield "grid", search.fit(X, Y)
    drawn = {"C": stats.loguniform(1, 9), "degree": stats.randint(1, 3), "tol": stats.uniform()}
    yield "random", sk("model_selection.RandomizedSearchCV")(svc(), drawn, n_iter=2).fit(X, Y)
    select, log = sk("compose.make_column_selector"), sk("preprocessing.FunctionTransformer")
    columns = sk("compose.make_column_transformer")(
        (sk("preprocessing.OrdinalEncoder")(), select(dtype_include="category")),
        (log(np.log1p, np.expm1), select("a|b", dtype_include=np.number)),
        remainder="passthrough",
    )
    best = sk("feature_selection.SelectKBest")(sk("feature_selection.mutual_info_classif"), k=2)
    pipeline = sk("pipeline.make_pipeline")(columns, best, svc(probability=True))
    if hasattr(pipeline, "set_output"):
        pipeline.set_output(transform="pandas")
    yield "columns", pipeline.fit(FRAME, Y)
    words = sk("feature_extraction.text.TfidfVectorizer")(stop_words="english", ngram_range=(1, 2))
    yield "words", sk("pipeline.make_pipeline")(words, sk("svm.LinearSVC")()).fit(TEXTS, Y)


def data() -> Named:
    days = pd.date_range("2020-01-01", periods=2)
    kinds = [
        "int8",
        "uint64",
        "float16",
        "bool",
        "complex64",
        "object",
        "str",
        "string",
        "category",
    ]
    kinds += ["Int64", "UInt8", "Float32", "boolean", "Sparse[int]"]
    frame = pd.DataFrame({kind: pd.Series([0, 1]).astype(kind) for kind in kinds})
    indexes = [days, days.tz_localize("UTC"), days - days[0], days.to_period("D")]
    indexes += [pd.interval_range(0, 2), pd.MultiIndex.from_tuples([(1, "a"), (2, "b")])]
    indexes += [pd.CategoricalIndex(["a", "b"]), pd.Index([1, 5]), pd.Index([0.5, 1.5])]
    for number, index in enumerate(indexes):
        yield (
            f"frame-{number}",
            frame.set_axis(index).assign(values=index.array if number < 5 else 0),
        )
    yield "series", [frame["Int64"], pd.NA, pd.NaT, days[0], days[1] - days[0], pd.Period("2020")]
    zones = ["Europe/Paris", "+02:00", "dateutil/Asia/Tokyo", "dateutil/UTC"]
    pytz = import_module("pytz")
    for number, zone in enumerate([*zones, pytz.timezone("Etc/GMT+5"), pytz.FixedOffset(60)]):
        local = days.tz_localize(zone)
        spans = pd.IntervalIndex.from_breaks(local)
        yield f"zone-{number}", [pd.DataFrame({"at": local}, local), local[0], spans]
    sparse = import_module("scipy.sparse")
    for layout in ("csr", "csc", "coo", "lil", "dia", "bsr", "dok"):
        yield layout, [getattr(sparse, f"{layout}_{form}")(X) for form in ("matrix", "array")]
    records = np.zeros(2, [("a", "i4"), ("b", "U3"), ("c", "f8", (2,))])
    yield "arrays", [X.T, records, records.view(np.recarray), np.ma.masked_less(X, 1), np.matrix(X)]
    yield (
        "objects",
        [np.array(TEXTS), np.array([{}, "a"]), days.values, np.zeros(1, "i4,O"), X[0, 0]],
    )
    bits = [getattr(np.random, name)(0) for name in ("PCG64", "MT19937", "Philox", "SFC64")]
    yield (
        "generators",
        [*map(np.random.Generator, bits), np.random.RandomState(0), random.Random(0)],
    )
    settings = argparse.Namespace(path=pathlib.Path("runs"), at=datetime.date(2020, 1, 1))
    yield "plain", [settings, collections.defaultdict(list), collections.Counter("a"), {1}, b"", 1j]


def boosters() -> Named:
    xgboost, lightgbm = import_module("xgboost"), import_module("lightgbm")
    for name in ("XGBClassifier", "XGBRegressor", "XGBRFClassifier"):
        yield name, getattr(xgboost, name)(n_estimators=2).fit(X, Y)
    for name in ("LGBMClassifier", "LGBMRegressor"):
        model = getattr(lightgbm, name)(n_estimators=2, verbose=-1)
        yield name, model.fit(FRAME, Y, eval_set=[(FRAME, Y)])


def torch_objects() -> Named:
    torch, transformers = import_module("torch"), import_module("transformers")
    nn, rates = torch.nn, torch.optim.lr_scheduler
    layer = nn.TransformerEncoderLayer(2, 1, 2, activation="gelu")
    layers = [
        nn.Linear(2, 2),
        nn.BatchNorm1d(2),
        nn.LSTM(2, 2),
        layer,
        nn.Transformer(2, 1, 1, 1, 2),
    ]
    net = nn.Sequential(*layers, nn.utils.weight_norm(nn.Conv1d(1, 1, 1)), nn.Embedding(2, 2))
    yield "module", [nn.DataParallel(net), nn.CrossEntropyLoss()]
    named = nn.ParameterDict({"left": torch.ones(1), "_right": torch.ones(1)})
    yield "recurrent", [nn.GRU(2, 2, 2, bidirectional=True), nn.LSTM(2, 3, proj_size=2), named]
    optimizer = torch.optim.AdamW(net.parameters())
    steps = [rates.MultiStepLR(optimizer, [1]), rates.CosineAnnealingLR(optimizer, 2)]
    steps += [rates.OneCycleLR(optimizer, 1, 9), rates.ReduceLROnPlateau(optimizer)]
    yield "training", [optimizer.state_dict(), [step.state_dict() for step in steps], optimizer]
    ones = torch.ones(2, 2)
    kinds = (torch.bfloat16, torch.float8_e4m3fn, torch.uint16, torch.bool, torch.complex64)
    yield "tensors", [*map(ones.to, kinds), ones.to_sparse(), ones.to_sparse_csr(), ones.to("meta")]
    yield "about", [ones.shape, ones.dtype, ones.device, torch.__version__, torch.get_rng_state()]
    small = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2)))
    by_row = torch.quantize_per_channel(ones, ones[0], ones[0].long(), 0, torch.qint8)
    yield "quantised", [small.state_dict(), by_row]
    with tempfile.TemporaryDirectory() as folder:
        for kind in (transformers.Seq2SeqTrainingArguments, import_module("trl").SFTConfig):
            arguments = kind(folder, use_cpu=True, report_to=[])
            arguments.output_dir = "out"
            yield kind.__name__, arguments
