"""The weighted sum of the heads' losses."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rtsed.segmentation.tags import pool_tags
from rtsed_train.batches import Batch
from rtsed_train.network import Crnn, Outputs
from rtsed_train.recipe import Recipe
from rtsed_train.teacher import EMBEDDING_WIDTH

_MARGIN_SECONDS = 0.5  # A score may linger this long around an event without counting as a false alert.


def _cross_entropy(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    return (functional.binary_cross_entropy_with_logits(logits, targets, reduction="none") * weights).mean()


def _tag_entropy(scores: Tensor, targets: Tensor) -> Tensor:
    return functional.binary_cross_entropy(scores.clamp(1e-6, 1 - 1e-6), targets)


class Objective(nn.Module):
    """Holds the parameters that only training needs."""

    teacher_mean: Tensor

    def __init__(self, recipe: Recipe, network: Crnn, other_count: int) -> None:
        super().__init__()
        self._settings, self._variant, self._label_count = recipe.loss, recipe.network.variant, len(recipe.labels)
        self._margin = round(_MARGIN_SECONDS / recipe.step_seconds)
        width = network.memory_width
        self.other_sounds = nn.Linear(width, other_count) if recipe.loss.other_sounds and other_count else None
        self.student = None
        if recipe.loss.teacher:
            self.student = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, EMBEDDING_WIDTH))
            self.register_buffer("teacher_mean", torch.zeros(EMBEDDING_WIDTH))
        if self.other_sounds:
            nn.init.constant_(self.other_sounds.bias, -5)
        self.log_variances = nn.Parameter(torch.zeros(len(network.wiring.heads))) if recipe.loss.learn_weights else None

    def forward(self, outputs: Outputs, batch: Batch) -> Tensor:
        settings, count = self._settings, self._label_count
        logits = {head: values.transpose(0, 1) for head, values in outputs.logits.items()}
        memory = outputs.memory.transpose(0, 1).float()
        events, weights = batch["events"][..., :count], batch["weights"][..., :count]
        if self._variant.startswith("weak"):
            return self._from_tags(logits, (events * batch["valid"]).amax(dim=1), batch["valid"])
        onset_costs = torch.where(batch["onset"] > 0, settings.missed_onset, settings.false_onset)
        targets = {
            "events": (events, weights * batch["urgency"]),
            "activity": (batch["activity"], batch["valid"]),
            "onset": (batch["onset"], batch["valid"] * onset_costs),
        }
        losses = torch.stack([_cross_entropy(values, *targets[head]) for head, values in logits.items()])
        if self.log_variances is not None:
            # Kendall, Gal and Cipolla's weighting by uncertainty, which the paper names as future work.
            total = (losses * (-self.log_variances).exp() + self.log_variances).sum() / 2
        else:
            total = (losses * losses.new_tensor([getattr(settings, head) for head in logits])).sum()
        if settings.peaks and "events" in logits:
            total = total + settings.peaks * self._peaks(logits["events"], events, weights)
        if self.other_sounds:
            others = _cross_entropy(
                self.other_sounds(memory), batch["events"][..., count:], batch["weights"][..., count:]
            )
            total = total + settings.other_sounds * others
        if self.student:
            lessons = batch["lessons"].sqrt()
            self.teacher_mean.lerp_(lessons.mean(dim=(0, 1)), 0.02)
            answers = self.student(memory[torch.arange(len(memory))[:, None], batch["lesson_steps"]])
            total = (
                total
                + settings.teacher * (1 - torch.cosine_similarity(answers, lessons - self.teacher_mean, dim=2)).mean()
            )
        return total

    def _peaks(self, logits: Tensor, events: Tensor, weights: Tensor) -> Tensor:
        """One high score is enough to raise an alert, so judge each window's highest, inside events and outside."""
        doubtful = torch.maximum(events, 1 - weights).transpose(1, 2)
        near = functional.max_pool1d(doubtful, 2 * self._margin + 1, 1, self._margin).transpose(1, 2)
        false = functional.softplus(logits.masked_fill(near > 0, -30).amax(dim=1))
        missed = functional.softplus(-logits.masked_fill(events == 0, -30).amax(dim=1))
        whole = (events.sum(dim=1) > 0) & ((events[:, -1] == 0) | (events.sum(dim=1) > self._margin))
        return (false + missed * whole).mean()

    def _from_tags(self, logits: dict[str, Tensor], tags: Tensor, valid: Tensor) -> Tensor:
        scores = logits["events"].sigmoid() * valid
        if "tags" not in logits:
            return _tag_entropy(pool_tags(scores), tags)
        # Multiple-instance learning: a tagged sound is certain somewhere, absent somewhere, and on half the time.
        lowest = (scores + 1 - valid).amin(dim=1)
        mean = scores.sum(dim=1) / valid.sum(dim=1).clamp(min=1)
        bag = _tag_entropy(scores.amax(dim=1), tags) + _tag_entropy(mean, tags / 2) + _tag_entropy(lowest, tags * 0)
        return bag / 3 + _tag_entropy(pool_tags(logits["tags"].sigmoid() * valid), tags)
