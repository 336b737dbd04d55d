"""Write the names that a pickle may import: `python scripts/allow_list.py`.

Run it on Linux with scikit-learn, skops, pandas, pytz, XGBoost, LightGBM, torch, Transformers and
TRL. It takes families of names from those libraries, adds the single names below, removes
the exclusions, and probes what is left, as allow_list_probes.py describes:

- A name that opens, imports or picks an attribute when it is called may only be restored.
- Saved state that picks an attribute is listed, for the examiner to check.
- A name whose saved state does anything more is dropped.

It fails if an ordinary object then does not pass. Probes do not find everything, so read each new
name's source before you commit.

`--fixture` also rewrites the saved models with which the tests hold the list.
"""

import argparse
import enum
import fnmatch
import gc
import inspect
import io
import lzma
import os
import pickle
import pkgutil
import re
import sys
import tarfile
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))
OUT = ROOT / "attest/core/evidence/kinds/model_scan/allowed_names.py"
FIXTURE = ROOT / "tests/scan/ordinary_models.tar.xz"
GROUPS = ("default_estimators", "configured_estimators", "data", "boosters")
LIBRARIES = "scikit-learn numpy scipy pandas torch transformers accelerate trl lightgbm"

# Each row is a module, then names in it. An indented row continues the one above.
SINGLE = """
_codecs encode
argparse Namespace
builtins Ellipsis bool bytearray bytes complex dict float frozenset int list object range set slice
    str tuple
collections Counter OrderedDict defaultdict deque
copyreg _reconstructor
datetime date datetime time timedelta timezone tzinfo
dateutil.tz.tz _ttinfo tzfile tzoffset tzutc
decimal Decimal
fractions Fraction
functools partial
pathlib Path PosixPath PurePosixPath PureWindowsPath WindowsPath
pathlib._local Path PosixPath PurePosixPath PureWindowsPath WindowsPath
random Random
re _compile
types SimpleNamespace
uuid UUID
zoneinfo ZoneInfo
joblib.numpy_pickle NumpyArrayWrapper
numpy dtype matrix ndarray recarray record amax amin average clip max mean median min nan_to_num
    nanmean nanmedian ravel reshape squeeze std sum var
numpy._core._internal _convert_to_stringdtype_kwargs
numpy._core.multiarray _reconstruct scalar
numpy._core.numeric _frombuffer
numpy.ma MaskedArray
numpy.ma.core MaskedArray MaskedConstant _mareconstruct
numpy.random Generator MT19937 PCG64 PCG64DXSM Philox RandomState SFC64
numpy.random._generator Generator
numpy.random._mt19937 MT19937
numpy.random._pcg64 PCG64 PCG64DXSM
numpy.random._philox Philox
numpy.random._sfc64 SFC64
numpy.random._pickle __bit_generator_ctor __generator_ctor __randomstate_ctor
numpy.random.bit_generator SeedSequence __pyx_unpickle_SeedSequence
numpy.random.mtrand RandomState
numpy.rec recarray
pandas NA
pandas._libs.arrays __pyx_unpickle_NDArrayBacked
pandas._libs.internals _unpickle_block
pandas._libs.interval __pyx_unpickle_IntervalMixin
pandas._libs.missing NA
pandas._libs.sparse BlockIndex IntIndex
pandas._libs.tslibs.nattype __nat_unpickle _nat_unpickle
pandas._libs.tslibs.timedeltas _timedelta_unpickle
pandas._libs.tslibs.timestamps _unpickle_timestamp
pandas.core.indexes.base _new_Index
pandas.core.indexes.datetimes _new_DatetimeIndex
pandas.core.indexes.interval _new_IntervalIndex
pandas.core.indexes.timedeltas _new_TimedeltaIndex
pandas.core.internals.managers BlockManager SingleBlockManager
pyarrow.lib _restore_array py_buffer type_for_alias
pytz FixedOffset _UTC _p
scipy._lib.array_api_compat.numpy._aliases asarray
scipy.interpolate._bsplines BSpline
scipy.interpolate._interpolate interp1d
scipy.optimize._lbfgsb_py LbfgsInvHessProduct
scipy.optimize._optimize OptimizeResult
scipy.special._ufuncs expit logit
sklearn.cluster._kmeans _kmeans_single_elkan _kmeans_single_lloyd
sklearn.utils._bunch Bunch
sklearn.utils._encode MissingValues
sklearn.utils._metadata_requests MetadataRequest MethodMetadataRequest
sklearn.utils.validation check_array
torch Size Tensor device
torch._C._nn gelu
torch._tensor _rebuild_from_type_v2
torch._utils _rebuild_device_tensor_from_cpu_tensor _rebuild_device_tensor_from_numpy
    _rebuild_meta_tensor_no_storage _rebuild_nested_tensor _rebuild_parameter
    _rebuild_parameter_with_state _rebuild_qtensor _rebuild_sparse_tensor _rebuild_tensor
    _rebuild_tensor_v2 _rebuild_tensor_v3
torch.distributed.checkpoint.filesystem _StorageInfo
torch.distributed.checkpoint.metadata BytesStorageMetadata ChunkStorageMetadata Metadata
    MetadataIndex StorageMeta TensorProperties TensorStorageMetadata _MEM_FORMAT_ENCODING
torch.jit._pickle build_boollist build_doublelist build_intlist build_tensorlist restore_type_tag
torch.nn.functional elu gelu leaky_relu mish relu relu6 selu sigmoid silu tanh
torch.nn.parallel.data_parallel DataParallel
torch.nn.parameter Buffer Parameter UninitializedBuffer UninitializedParameter
torch.nn.utils.spectral_norm SpectralNorm SpectralNormLoadStateDictPreHook SpectralNormStateDictHook
torch.nn.utils.weight_norm WeightNorm
torch.serialization _get_layout
torch.storage TypedStorage UntypedStorage
torch.torch_version TorchVersion
transformers.trainer_pt_utils AcceleratorConfig
xgboost.callback EarlyStopping
xgboost.sklearn XGBClassifier XGBModel XGBRFClassifier XGBRFRegressor XGBRanker XGBRegressor
lightgbm.sklearn LGBMClassifier LGBMModel LGBMRanker LGBMRegressor
"""

# Called, these open a path, start a process group or call a method by name. Restored, they do
# not, so the examiner objects to any other use. Training arguments are added to them below.
# The probes never call these, since a hook cannot block what native code starts.
ONLY_RESTORED = """
accelerate.parallelism_config ParallelismConfig
accelerate.state PartialState
accelerate.utils.dataclasses DeepSpeedPlugin
accelerate.utils.deepspeed HfDeepSpeedConfig
lightgbm.basic Booster
sklearn.metrics._scorer _CurveScorer _Scorer
transformers.integrations.deepspeed HfDeepSpeedConfig HfTrainerDeepSpeedConfig
xgboost.core Booster
"""

# Methods that are called by a saved name, where no probe gets that far.
CALLS = {
    "sklearn.metrics._scorer:_CurveScorer": {"_response_method"},
    "sklearn.metrics._scorer:_Scorer": {"_response_method"},
}

# What earlier releases wrote, where `older_spellings` has no rule.
OLDER = """
numpy bool_ float_ str_ string_ unicode_
numpy.random __RandomState_ctor
pandas.core.arrays.sparse.dtype SparseDtype
pandas.core.indexes.numeric Float64Index Int64Index UInt64Index
pandas.core.internals BlockManager SingleBlockManager
pandas.core.internals.blocks new_block
scipy.interpolate.interpolate interp1d
sklearn.compose._column_transformer _RemainderColsList
sklearn.covariance._graph_lasso _DictWithDeprecatedKeys
sklearn.ensemble._gb_losses BinomialDeviance ExponentialLoss HuberLossFunction LeastAbsoluteError
    LeastSquaresError MultinomialDeviance QuantileLossFunction
sklearn.linear_model._sgd_fast Huber Log SquaredLoss
sklearn.metrics._scorer _PredictScorer _ProbaScorer _ThresholdScorer _passthrough_scorer
sklearn.neighbors._dist_metrics EuclideanDistance ManhattanDistance MinkowskiDistance newObj
sklearn.utils Bunch
torch.storage _TypedStorage _UntypedStorage
transformers.trainer_utils EvaluationStrategy ShardedDDPOption
"""

# The review: patterns that no listed name may match, and why.
EXCLUDED = {
    "builtins:getattr builtins:setattr builtins:type builtins:vars builtins:map operator:*": (
        "reach any attribute, make classes or call by name"
    ),
    "torch.storage:_load_from_bytes": "unpickles its argument; the examiner reads that instead",
    "numpy:memmap numpy:load* numpy:save* numpy:fromfile pandas*:read_* pandas*:HDFStore": (
        "open or write a path"
    ),
    "pandas*:Excel* joblib.memory:* joblib.numpy_pickle:*NDArrayWrapper": "open or write a path",
    "numpy:vectorize numpy:frompyfunc numpy:apply_*": "call what they are handed, item by item",
    "numpy.core:_ufunc_reconstruct": "imports any module and returns any name in it",
    "sklearn.utils._set_output:* sklearn.utils._testing:* sklearn.datasets*": (
        "import by name, run source or download"
    ),
    "sklearn.*:*Display sklearn.*:_*Exporter sklearn.callback*": "import, write or start processes",
    "sklearn.*:_BaseScorer": "calls a method by name, and is never saved",
    "scipy.stats*": ("__setstate__ passes a saved text, _parse_arg_template, to exec"),
    "torch.nn.parallel.distributed:*": "joins a process group when restored",
    "torch.nn.modules.module:_WrappedHook": "calls what it holds, and only hooks need it",
    "torch:ScriptObject": "restores any registered native class by name; a state_dict does not",
    "torch.fx* torch.jit._script:* torch.package*": "compile or import saved source",
}


def rows(table: str) -> set[str]:
    lines = (line.split() for line in table.replace("\n    ", " ").strip().splitlines())
    return {f"{module}:{name}" for module, *names in lines for name in names}


def spelling(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def defined_in(*packages: str) -> Iterator[Any]:
    """The classes and functions that these modules, and the modules below them, define."""
    for package in packages:
        below = pkgutil.walk_packages(
            getattr(import_module(package), "__path__", []), f"{package}."
        )
        for name in (package, *(module.name for module in below)):
            if ".tests" not in name and not name.endswith("conftest"):
                own = (name, name.rpartition(".")[2])  # Some compiled modules give only the last.
                for key, thing in vars(import_module(name)).items():
                    is_own = getattr(thing, "__module__", None) in own
                    if is_own and getattr(thing, "__qualname__", None) == key:
                        yield thing


def classes(*packages: str, of: Any = object) -> Iterator[str]:
    for thing in defined_in(*packages):
        is_wanted = inspect.isclass(thing) and issubclass(thing, of)
        if is_wanted and not issubclass(thing, BaseException) and "Mixin" not in thing.__name__:
            yield spelling(thing)


def from_sklearn() -> Iterator[str]:
    skipped = ("callback", "datasets", "exceptions", "experimental", "externals", "inspection")
    public = [name for name in import_module("sklearn").__all__ if name not in skipped]
    packages = [
        f"sklearn.{name}"
        for name in (*public, "_loss")
        if inspect.ismodule(getattr(import_module("sklearn"), name, None))
    ]
    yield from classes(*packages, of=import_module("sklearn.base").BaseEstimator)
    helpers = """
        _loss calibration cluster._birch cluster._bisect_k_means compose covariance
        ensemble._hist_gradient_boosting.predictor gaussian_process.kernels impute
        linear_model._sgd_fast metrics._dist_metrics metrics._scorer model_selection._split
        multiclass neighbors._ball_tree neighbors._kd_tree neural_network tree._tree
    """
    modules = [f"sklearn.{name}" for name in helpers.split()]
    yield from classes(*modules)
    for thing in defined_in(*modules):
        if thing.__name__ == "newObj" or thing.__name__.startswith("__pyx_unpickle_Cy"):
            yield spelling(thing)
    # Functions of arrays, which scorers, kernels and feature selectors hold.
    endings = ("_score", "_error", "_loss", "_deviance", "_corrcoef", "_ratio", "_ratios")
    endings += ("_kernel", "_distances", "_similarity", "_classif", "_regression", "chi2")
    for thing in defined_in("sklearn.metrics", "sklearn.feature_selection"):
        if thing.__name__.endswith(endings) and not thing.__name__.startswith("_"):
            yield spelling(thing)


def from_arrays() -> Iterator[str]:
    numpy, pandas, sparse = map(import_module, ("numpy", "pandas", "scipy.sparse"))
    for name, thing in vars(numpy).items():
        if isinstance(thing, numpy.ufunc) and thing.__name__ == name:
            yield from (f"numpy:{name}", f"numpy._core._multiarray_umath:{name}")
        elif inspect.isclass(thing) and issubclass(thing, numpy.generic):
            yield spelling(thing)
    yield from classes("numpy.dtypes")
    for name, thing in vars(sparse).items():
        if inspect.isclass(thing) and name.endswith(("_matrix", "_array")):
            yield spelling(thing)
    kinds = (pandas.Index, pandas.DataFrame, pandas.Series, pandas.Period, pandas.Interval)
    kinds += (pandas.api.extensions.ExtensionArray, pandas.api.extensions.ExtensionDtype)  # type: ignore[assignment]
    for module in (pandas, pandas.arrays, pandas.offsets):
        for thing in filter(inspect.isclass, vars(module).values()):
            if issubclass(thing, (*kinds, pandas.offsets.BaseOffset)):
                yield spelling(thing)
                # Before pandas 3, a class gave the module that defines it.
                for name, home in list(sys.modules.items()):
                    if name.startswith(("pandas.core.", "pandas._libs.")) and _defines(home, thing):
                        yield f"{name}:{thing.__name__}"


def _defines(module: Any, kind: type) -> bool:
    if vars(module).get(kind.__name__) is not kind:
        return False
    if not module.__file__.endswith(".py"):
        return module.__name__.endswith(f".{kind.__name__.lower()}")
    source = Path(module.__file__).read_text()
    return any(f"\nclass {kind.__name__}{mark}" in source for mark in "(:")


def from_torch() -> Iterator[str]:
    torch = import_module("torch")
    quantised = ("torch.ao.nn.quantized.modules", "torch.ao.nn.quantized.dynamic")
    yield from classes("torch.nn.modules", *quantised, of=torch.nn.Module)
    yield from classes(
        "torch.optim", of=(torch.optim.Optimizer, torch.optim.lr_scheduler.LRScheduler)
    )
    for name, thing in vars(torch).items():
        if isinstance(thing, torch.dtype | torch.qscheme):
            yield str(thing).replace(".", ":")
        elif name.endswith(("Storage", "Tensor")) and inspect.isclass(thing):
            yield f"torch:{name}"
            if name != "Tensor" and hasattr(torch.cuda, name):
                yield f"torch.cuda:{name}"
    settings = ("trainer_utils", "training_args", "debug_utils")
    modules = [*(f"transformers.{name}" for name in settings), "accelerate.utils.dataclasses"]
    yield from classes(*modules, of=enum.Enum)


def training_arguments() -> Iterator[str]:
    transformers, trl = import_module("transformers"), import_module("trl")
    yield from map(
        spelling, (transformers.TrainingArguments, transformers.Seq2SeqTrainingArguments)
    )
    for name in dir(trl):
        if name.endswith("Config") and issubclass(
            getattr(trl, name), transformers.TrainingArguments
        ):
            yield spelling(getattr(trl, name))


def older_spellings(name: str) -> Iterator[str]:
    if name.startswith("numpy._core."):  # Before NumPy 2.
        yield name.replace("._core.", ".core.")
    if name.startswith("scipy.sparse._"):  # Before SciPy 1.8, and its arrays before 1.11.
        yield (
            name.replace("._", ".")
            if name.endswith("_matrix")
            else _moved(name, "scipy.sparse._arrays")
        )
    module, _, attribute = name.partition(":")
    if attribute.startswith("Cy") and module.endswith("_loss"):  # Its module has had both names.
        for spelled in (attribute, f"__pyx_unpickle_{attribute}"):
            yield from (f"_loss:{spelled}", f"sklearn._loss._loss:{spelled}")
    if module == "sklearn.metrics._dist_metrics":  # Before scikit-learn 1.3.
        yield name.removesuffix("64")
    if name.startswith("torch.ao.nn."):  # Before torch 1.13.
        yield name.replace(".ao.", ".")
    if module in PRIVATE_SINCE_0_22:
        yield name.replace("tree._classes", "tree.tree").replace("._", ".")


def _moved(name: str, module: str) -> str:
    return f"{module}:{name.partition(':')[2]}"


PRIVATE_SINCE_0_22 = {
    f"sklearn.{module}"
    for module in """
        decomposition._pca decomposition._truncated_svd ensemble._forest linear_model._base
        linear_model._coordinate_descent linear_model._logistic linear_model._ridge
        linear_model._stochastic_gradient neighbors._classification neighbors._regression
        preprocessing._data preprocessing._label svm._classes tree._classes
    """.split()  # noqa: SIM905
}


def is_excluded(name: str) -> bool:
    return any(fnmatch.fnmatchcase(name, one) for patterns in EXCLUDED for one in patterns.split())


def table(names: Iterable[str]) -> str:
    by_module = defaultdict(list)
    for name in sorted(names):
        module, _, attribute = name.partition(":")
        by_module[module].append(attribute)
    return "\n".join(
        f"{module} {line}"
        for module, attributes in by_module.items()
        for line in textwrap.wrap(" ".join(attributes), 99 - len(module), break_long_words=False)
    )


def field_table(fields: dict[str, set[str]]) -> str:
    return "\n".join(" ".join([name, *sorted(fields[name])]) for name in sorted(fields))


def installed(names: Iterable[str]) -> dict[Any, list[str]]:
    """Each class or function that these names give today, with its spellings."""
    things = defaultdict(list)
    for name in sorted(names):
        module, _, attribute = name.partition(":")
        with suppress(ImportError, AttributeError):
            if callable(thing := getattr(import_module(module), attribute)):
                things[thing].append(name)
    return things


def probed(things: dict[Any, list[str]], restored: set[str]) -> Iterator[tuple[str, Any, Any]]:
    """Each name, what it stands for, and one thing that a probe made it do."""
    objects, probes = map(import_module, ("scripts.ordinary_objects", "scripts.allow_list_probes"))
    torch = import_module("torch")
    ordinary = [thing for group in GROUPS for _, thing in getattr(objects, group)()]
    forms = probes.saved_forms([*ordinary, *(thing for _, thing in objects.torch_objects())])
    for thing in things.keys() - forms.keys():
        if inspect.isclass(thing) and issubclass(thing, torch.nn.Module):
            for arguments in ((), (2,), (2, 2), (2, 2, 2)):
                with suppress(Exception):
                    forms = probes.saved_forms([thing(*arguments)]) | forms
                    break
    inputs = [objects.X, objects.TEXTS, objects.FRAME, torch.ones(2, 2)]
    gc.freeze()  # Otherwise each child copies the memory that its collector walks.
    for thing, names in things.items():
        call = restored.isdisjoint(names)
        for finding in sorted(
            probes.probe(thing, probes.forms_of(thing, forms), inputs, call=call)
        ):
            print(names[-1], finding.effect, finding.field or "when called", flush=True)
            yield from ((name, thing, finding) for name in names)


def also_reading(field: str, kind: type, things: dict[Any, list[str]]) -> Iterator[str]:
    """The classes beside this one whose source names a field, which their samples may lack."""
    for thing, names in things.items():
        if inspect.isclass(thing) and thing.__module__ == kind.__module__:
            bases = [base for base in thing.__mro__ if base.__module__ == kind.__module__]
            if re.search(rf'(self\.|self, "){field}\b', "".join(map(inspect.getsource, bases))):
                yield from names


def write() -> None:
    restored = rows(ONLY_RESTORED) | set(training_arguments())
    names = {*rows(SINGLE), *restored, *from_sklearn(), *from_arrays(), *from_torch()}
    names |= {older for name in names for older in older_spellings(name)} | rows(OLDER)
    names = {name for name in names if not is_excluded(name)}
    things, own = installed(names), set()
    picks, calls = defaultdict(set), defaultdict(set, CALLS)
    for name, thing, (field, effect) in probed(things, set(restored)):
        if effect == "crashes":
            continue  # It is printed for review, since the probes after it did not run.
        if not field:
            restored.add(name)
        elif effect in ("picks", "calls") and field.isidentifier():
            for other in (name, *also_reading(field, thing, things)):
                (picks if effect == "picks" else calls)[other].add(field)
            if spelling(thing).startswith("torch."):
                own |= {part for part in dir(thing) if not part.startswith("__")}
        else:
            names.discard(name)
    # A module that has moved keeps its class's name, and so its restriction.
    moved = names - {name for spellings in things.values() for name in spellings}
    kinds = {(name.partition(".")[0], name.partition(":")[2]) for name in restored}
    restored |= {n for n in moved if (n.partition(".")[0], n.partition(":")[2]) in kinds}
    picks = {name: left for name in picks if (left := picks[name] - calls.get(name, set()))}
    versions = textwrap.fill(", ".join(f"{n} {version(n)}" for n in LIBRARIES.split()), 99)
    OUT.write_text(
        '"""Written by scripts/allow_list.py. Each line is a module, then names in it. From:\n\n'
        f'{versions}\n"""\n\nNAMES = """\n{table(names)}\n"""\n\n'
        f'ONLY_RESTORED = """\n{table(restored & names)}\n"""\n\n'
        "# Each line is a class, then the fields of its state that name an attribute to read.\n"
        f'PICKS = """\n{field_table(picks)}\n"""\n\n'
        "# The same, for a method to call.\n"
        f'CALLS = """\n{field_table(calls)}\n"""\n\n'
        "# What the torch modules among those classes have of their own, and not from a file.\n"
        f'OWN_ATTRIBUTES = """\n{textwrap.fill(" ".join(sorted(own)), 100)}\n"""\n'
    )
    print(f"{len(names)} names")


def saved_models() -> Iterator[tuple[str, bytes]]:
    objects = import_module("scripts.ordinary_objects")
    joblib, skops, torch = map(import_module, ("joblib", "skops.io", "torch"))

    def saved(save: Any, thing: Any) -> bytes:
        save(thing, file := io.BytesIO())
        return file.getvalue()

    for group in GROUPS:
        for name, thing in getattr(objects, group)():
            yield f"{group}/{name}.pkl", pickle.dumps(thing)
            yield f"{group}/{name}.joblib", saved(joblib.dump, thing)
            if group.endswith("estimators"):
                with suppress(TypeError, RecursionError):  # skops cannot save them all.
                    yield f"{group}/{name}.skops", skops.dumps(thing)
    for name, thing in objects.torch_objects():
        yield f"torch/{name}.pt", saved(torch.save, thing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixture", action="store_true")
    wants_fixture = parser.parse_args().fixture
    warnings.simplefilter("ignore")
    # The probes fork, after which OpenMP hangs if it has had threads.
    os.environ.update(OMP_THREAD_LIMIT="1", OMP_NUM_THREADS="1", HF_HUB_OFFLINE="1")
    write()
    examining, kept, failed = import_module("tests.scan.examining"), io.BytesIO(), 0
    covered: set[str] = set()
    with tarfile.open(fileobj=kept, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, content in saved_models():
            seen = examining.look(content, name)
            if found := examining.objections(seen):
                # An ordinary object that needs an excluded name stays denied.
                failed += not any(map(is_excluded, seen.imports))
                print(name, *found)
            elif seen.imports - covered or (name.startswith("default") and ".joblib" in name):
                covered |= seen.imports
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    if wants_fixture and not failed:
        FIXTURE.write_bytes(lzma.compress(kept.getvalue()))
    sys.exit(f"{failed} ordinary files do not pass" if failed else 0)


if __name__ == "__main__":
    main()
