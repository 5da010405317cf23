import pytest

from dagrun.client.errors import ClientError
from dagrun.client.label_selectors import label_matcher


def test_it_selects_as_kubectl_does():
    labels = {"team": "a", "example.com/tier": "1"}
    matching = ["", "team", "!other", "team==a,example.com/tier != 2", "other!=x", "team in (b, a),other notin (a)"]
    others = ["team=b", "!team", "other", "team notin (a,b)", "other in (a)", "team=a,other=a"]
    assert [each for each in matching + others if label_matcher(each)(labels)] == matching


@pytest.mark.parametrize("selector", ["=a", "a in b", "!a=b", "a=b,"])
def test_a_malformed_selector_is_refused(selector):
    with pytest.raises(ClientError, match="no label selector"):
        label_matcher(selector)
