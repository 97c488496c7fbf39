"""The holdout that `init` chooses, and what it says of few parts."""

from PIL import Image

from tests.draft.support import drafted, photographs


def test_it_says_what_few_parts_can_tell(cli):
    photographs(60, 90)
    Image.new("L", (60, 90)).save("parts/test/good/upright.png")
    protocol, printed = drafted(cli, "parts")
    assert (protocol.data.leave_one_out, protocol.data.holdout) == (True, 0)
    assert "4 bad parts can tell little" in printed and "miss up to 53%" in printed
    assert "They support 12% false alarms at best" in printed
    assert "upright.png is 60×90" in printed
