"""Images that cannot be read without a further option."""

from pathlib import Path

import numpy as np
from PIL import Image

from tests.draft.support import drafted


def test_images_with_several_pages_ask_for_the_option(cli):
    random = np.random.default_rng(0)
    Path("parts").mkdir()
    for number in range(6):
        first, second = (Image.fromarray(random.integers(0, 255, (16, 16), dtype=np.uint8)) for _ in range(2))
        first.save(f"parts/{number}.gif", save_all=True, append_images=[second])
    assert "--page" in cli("init", "parts")[2]
    assert drafted(cli, "parts", "--page", 2)[0].input.page == 2
