"""Listed names whose arguments or state pick an attribute or a file. No pickle here is loaded."""

import copyreg
import pickle
import zoneinfo

import pytest

from attest.scanning.formats import unpickling
from tests.scan.examining import look, objections
from tests.scan.test_pickles import saved
from tests.support import package

PATH = "dateutil//nowhere/zone"


class Saves:
    """Is pickled as the call and the state that it is given."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def restored(kind, state, *more):
    return Saves(copyreg._reconstructor, (kind, object, None), state, *more)


def found(thing, protocol=4):
    return " ".join(objections(look(pickle.dumps(thing, protocol))))


@pytest.fixture
def nn():
    return package("torch").nn


@pytest.fixture
def pandas():
    return package("pandas")


@pytest.mark.parametrize("protocol", [0, 2, 4])
def test_recurrent_networks_and_named_parameters_pass(nn, protocol):
    torch = package("torch")
    named = nn.ParameterDict({"left": torch.ones(1), "_2": torch.ones(1)})
    layers = [nn.LSTM(2, 3, 3, bidirectional=True, proj_size=2), nn.GRU(2, 2), nn.RNN(2, 2), named]
    net = nn.Sequential(*layers, nn.ParameterDict(), nn.ParameterList([torch.ones(1)]))
    assert not found([net, net.state_dict(), *layers], protocol)
    assert not objections(look(saved(torch.save, net), "model.pt"))


def test_they_pass_far_apart_in_a_long_pickle(nn, pandas, monkeypatch):
    monkeypatch.setattr(unpickling, "_RECENT", 2048)
    days = pandas.date_range("2020", periods=2, tz="Europe/Paris")

    def part():
        return [nn.LSTM(2, 2), days[::-1], pandas.Index(["a"]), [str(n) for n in range(9000)]]

    assert not found([part(), part()])


@pytest.mark.parametrize("name", ["__class__", "__dict__", "apply", "_call_impl"])
@pytest.mark.parametrize("kind", ["RNNBase", "RNN", "LSTM", "GRU"])
def test_a_recurrent_network_may_name_only_its_weights(nn, kind, name):
    states = [{"_flat_weights_names": ["weight_ih_l0", name]}, {"_flat_weights_names": (name,)}]
    states += [{field: [["bias_ih_l0"], [name]]} for field in ("_all_weights", "all_weights")]
    for state in states:
        assert "pick an attribute" in found(restored(getattr(nn, kind), state))


def test_a_parameter_dict_may_name_only_its_parameters(nn):
    kind, keys = nn.ParameterDict, {"left": None}
    assert not found(restored(kind, {"_keys": keys}))
    for other in ({"__class__": None}, ["__init__"], {Saves(str, (b"a", "ascii")): None}):
        assert "pick an attribute" in found(restored(kind, {"_keys": other}))
    for thing in (
        restored(kind, (None, {"_keys": keys})),
        restored(kind, Saves(dict, ([("_keys", keys)],))),
        restored(kind, {}, None, iter([("_keys", keys)])),
        [restored(kind, {"_keys": keys}), keys],
    ):
        assert "pick an attribute" in found(thing)
    assert "other than to restore" in found(Saves(kind, ({"_keys": keys},)))


def test_state_is_checked_on_an_object_that_a_function_hands_back(nn):
    same = package("torch.jit._pickle").restore_type_tag
    thing = Saves(same, (restored(nn.ParameterDict, None), ""), {"_keys": {"__class__": None}})
    assert "pick an attribute" in found(thing)


def test_an_estimator_may_call_only_a_prediction():
    stack = package("sklearn.ensemble").StackingClassifier
    assert not found(restored(stack, {"stack_method_": ["predict_proba", "drop"]}))
    assert "other than a prediction" in found(restored(stack, {"stack_method_": ["save_model"]}))


def test_an_estimator_may_read_only_public_attributes():
    select = package("sklearn.feature_selection").SelectFromModel
    assert not found(select(None, importance_getter="named_steps.last.coef_"))
    assert "pick an attribute" in found(select(None, importance_getter="fit.__globals__"))
    numpy, columns = package("numpy"), package("sklearn.compose").make_column_selector
    assert not found(columns(dtype_include=["float", object, numpy.number, numpy.dtype("i8")]))


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("zone", ["UTC", "+02:00", "America/New_York", "dateutil/Asia/Tokyo"])
def test_data_frames_with_time_zones_pass(pandas, zone, protocol):
    days = pandas.date_range("2020", periods=2, tz=zone)
    frame = pandas.DataFrame({"at": days, "notes": ["dateutil/tz.py", zone]}, days)
    assert not found([frame, frame["at"], days[0], days[0].to_pydatetime()], protocol)


def test_a_time_zone_may_not_name_a_file(pandas):
    kind, computed = pandas.DatetimeTZDtype, Saves(str, (PATH.encode(), "ascii"))
    for zone in (PATH, "dateutil/../zone", PATH + "/a" * 200, f"datetime64[ns, {PATH}]"):
        assert "names a file" in found(restored(kind, {"unit": "ns", "tz": zone}))
    new_index = pandas.core.indexes.base._new_Index
    for thing in (
        Saves(kind, ("ns", computed)),
        Saves(pandas.Series, ([0], None, computed)),
        Saves(new_index, (pandas.Index, {"data": [0], "dtype": computed})),
        Saves(new_index, (pandas.DatetimeIndex, {"data": [0], "tz": computed})),
        Saves(zoneinfo.ZoneInfo, (computed,)),
        Saves(package("dateutil.tz").tzfile, ("/nowhere/zone",)),
    ):
        assert "other than to restore" in found(thing)
    assert "other than" in " ".join(look(b"\x80\x02cpandas\nIndex\n]N\x86\x81.").code)


def test_getattr_is_allowed_for_a_time_zone_alone():
    zone = zoneinfo.ZoneInfo("Europe/Paris")
    assert not found([zone, zoneinfo.ZoneInfo("Asia/Tokyo")])
    for other in (getattr, Saves(getattr, (zoneinfo.ZoneInfo, "from_file")), [].append):
        assert "builtins:getattr" in found([zone, other])
