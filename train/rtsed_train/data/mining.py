"""Finding the clips that fool a model, so that the next stage of training meets them more often."""

import os
from concurrent.futures import ThreadPoolExecutor

from rtsed.audio.samples import Block
from rtsed.model.checkpoint import Model
from rtsed.scoring.recordings import score_blocks
from rtsed_train.data.clips import Clip
from rtsed_train.recipes.recipe import Data

_LONGEST_SECONDS = 8


def weigh_by_mistakes(clips: list[Clip], model: Model, data: Data) -> None:
    """Each clip gains weight with the model's highest score for a label in `mine` that is known to be absent."""

    def weigh(clip: Clip) -> None:
        present = {clip.label, *clip.unsure, *data.unsure.get(clip.label, ())}
        present |= {implied for label in present for implied in data.implies.get(label, ())}
        columns = [index for index, label in enumerate(model.labels) if label in data.mine and label not in present]
        samples = clip.samples[: _LONGEST_SECONDS * clip.sample_rate] // 4
        scores = score_blocks([Block(samples, clip.sample_rate)], model).scores
        clip.weight = 1 + data.mining_weight * float(scores[:, columns].max(initial=0))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(weigh, clips))
