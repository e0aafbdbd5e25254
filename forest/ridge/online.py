"""The ridge and the blend of one forest: which samples are members, when to solve afresh, and when to rest."""

from collections.abc import Sequence

import numpy as np

from liveforest.packing import Arrays

from ..components import Array, DeclaredArrays, all_shared, shared
from ..kernels.answers import FOR_GOOD, PLAN, answer_and_learn, note_rows, offer_slots, renew_caution
from ..kernels.blend import N_CELLS, OFFSET, WINDOW, Blend, improve_weights, loss_where_heard
from ..kernels.layout import MAX_SPANS, TREE_STATE, resized
from ..kernels.ridge import RIDGE_STATE, TEXT_WIDTH, Ridge, Scaling, remove_member
from ..memory import Memory, survivors
from . import fitting
from .arrays import MAX_MEMBERS, Past, members_within, new_ridge, reserved_bytes, with_places
from .solved import SolvedRidge

MIN_MEMBERS, MEMBERS_PER_CLASS = 128, 32
ALARM_LEVEL = 12
WIDE = 64  # features, from which a row is taken for an embedding until the scores say otherwise
PRIORS = {"alone": (1.5, 0.0), "narrow": (1.0, 0.4), "wide": (0.1, 1.0)}  # of a and b
TRIAL = 512  # samples that a full ridge is heard on before it is judged
LEAST_GAIN = 0.05  # of the trees' own loss
REST = 8192  # samples, at least
CHEAP_REFIT = 128  # members
NO_CAUTION = (1.0, 0.0)


class KernelRidge(SolvedRidge):
    """Until its members reach their budget, it is kernel ridge regression on all remembered samples."""

    def __init__(self, memory_mb: float) -> None:
        self._memory_mb = memory_mb
        self.says = np.full(MAX_SPANS, fitting.USUAL_SAY)  # the weight of each embedded part
        self.plan, self.watch = np.zeros(1, PLAN), np.zeros(1, TREE_STATE)
        self.plan["awake"], self.watch["alarm_level"] = 1, ALARM_LEVEL
        self.choice = np.array([fitting.GAMMAS[0], fitting.RIDGES[0]])  # the entry of GAMMAS, and the ridge
        self.scaling = Scaling(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
        self.solution = new_ridge(1, 0, 0)
        weights = np.array([PRIORS["alone"], PRIORS["narrow"]])
        by_sample = (np.zeros(WINDOW, dtype) for dtype in (np.float32, np.uint8, np.int64))
        cells = np.zeros((WINDOW, N_CELLS, 3), np.float32)
        self.blend = Blend(weights, weights.copy(), np.zeros(1, np.int64), cells, *by_sample)
        self.caution = np.array(NO_CAUTION)

    def arrays(self) -> DeclaredArrays:
        (state, points, number, label, inverse, alpha, counts), size, most = self.solution, self.size, MAX_MEMBERS + 1
        return {
            "places": Array(np.array([len(number)])),
            "solution.state": shared(state),
            "solution.points": shared(points[:size], 0, most),
            "solution.number": shared(number[:size], 0, most),
            "solution.label": shared(label[:size], 0, most),
            "solution.inverse": Array(inverse[: size * (size + 1) // 2]),
            "solution.alpha": shared(alpha[:, :size], 1, most),
            "solution.counts": Array(None, counts),
            "diagonal": Array(None, self._diagonal(), 0, most),
            **all_shared("scaling", self.scaling),
            **{f"blend.{name}": Array(values) for name, values in self.blend._asdict().items()},
            "blend.weights": shared(self.weights),
            "caution": shared(self.caution),
            **{name: Array(getattr(self, name)) for name in ("choice", "says", "plan", "watch")},
        }

    def make_room(self, arrays: Arrays, n_features: int) -> None:
        """For these saved arrays. It must have its classes."""
        size, n_places = len(arrays["solution.number"]), int(arrays["places"][0])
        n_scaled, n_texts = len(arrays["scaling.mean"]), len(arrays["scaling.texts"])
        width, fits = n_scaled + TEXT_WIDTH * n_texts, n_scaled == n_features or not (n_scaled or size)
        if not (fits and n_texts <= n_scaled and size < n_places <= self.most_members(width, n_classes=0) + 1):
            raise ValueError("its ridge does not fit its features, or its memory limit")
        self.scaling = Scaling(np.zeros(n_scaled), np.zeros(n_scaled), np.zeros(n_texts, np.int64))
        self.solution = new_ridge(n_places, width, len(self.solution.counts))
        self.solution.state["size"] = size
        if arrays["solution.state.size"].tolist() != [size]:
            raise ValueError("its ridge is out of range")

    def check(self, remembered: np.ndarray) -> None:
        """Once it is filled. Its members must be among the samples with these numbers."""
        ridge, blend, texts, size = self.solution, self.blend, self.scaling.texts, self.size
        numbers = (*self.scaling, ridge.points, ridge.inverse, ridge.alpha, blend.weights, blend.prior, blend.stake)
        kernel = [ridge.state[0][name] for name in ("gamma", "ridge", "sharpness") if size]
        positive = np.array([*self.choice, *self.says, *kernel])
        if not (
            all(np.isfinite(array).all() for array in (*numbers, positive, blend.cells[..., :OFFSET]))
            and (positive > 0).all()
            and ((self.caution >= 0) & (self.caution < 1e6)).all()
            and (blend.cells[..., OFFSET] < np.inf).all()
            and ((texts >= 0) & (texts < len(self.scaling.mean))).all()
            and np.isin(self.members, remembered).all()
            and ((ridge.label[:size] >= 0) & (ridge.label[:size] < len(ridge.counts))).all()
            and 0 <= blend.n_noted[0] < 2**53
            and (size == 0 or size <= self.plan["budget"][0])
        ):
            raise ValueError("its ridge is out of range")
        ridge.counts[:] = np.bincount(ridge.label[:size], minlength=len(ridge.counts))

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in (*self.solution, *self.blend))

    def most_members(self, width: int, n_classes: int) -> int:
        return max(1, members_within(reserved_bytes(self._memory_mb), width, n_classes))

    def learn(
        self, memory: Memory, rules: np.ndarray, answers: np.ndarray, class_weights: np.ndarray, scored: np.ndarray
    ) -> np.ndarray:
        """The memory's newest samples, one for each row of `answers`, which are as for `answer`.

        Returns the class that it would have given each without class weights.
        """
        start, done, unweighted = memory.size - len(answers), 0, np.empty(len(answers), np.int64)
        while done < len(answers):
            arrays = self.solution, self.scaling, self.blend, self.caution, self.plan, self.watch
            rest = start + done, answers[done:], class_weights[done:], scored[done:], unweighted[done:]
            if not (n := answer_and_learn(*arrays, memory.samples, memory.stuck(), rules, *rest, self.workspace())):
                break
            done += n
            with fitting.one_blas_thread():
                self._step_in(past := Past.of(memory, rules, start + done))
            self._renew_caution(past)
        return unweighted

    def warm_up(self) -> None:
        """Load the kernels that only a large ridge comes to need. It must have a member, which it loses."""
        loss_where_heard(self.blend, 1)
        remove_member(self.solution, 0, self.workspace().deferred)

    def add_classes(self, n: int) -> None:
        n_classes, n_places = self.solution.alpha.shape
        alpha = resized(self.solution.alpha, (n_classes + n, n_places))
        counts = resized(self.solution.counts, (n_classes + n,))
        self.solution = self.solution._replace(alpha=alpha, counts=counts)

    def drop_class(self, past: Past) -> None:
        """Call it once the memory has the classes' new numbers."""
        self.solution = self.solution._replace(alpha=self.solution.alpha[:-1], counts=self.solution.counts[:-1])
        self.refit(past)

    def forget(self, numbers: Sequence[int], past: Past) -> None:
        """These have left the memory. Nothing of the scaling is theirs after a refit, which many are worth."""
        self.blend.stake[np.isin(self.blend.number, numbers)] = 0
        gone = np.flatnonzero(np.isin(self.members, numbers))
        if len(numbers) == 1 and self.size > CHEAP_REFIT:
            for member in gone.tolist():
                remove_member(self.solution, member, self.workspace().deferred)
            return
        if self.plan["horizon"][0] >= min(numbers):  # The change may have been theirs.
            self.plan["horizon"] = 0
        self.plan["choose_at"] = self.watch["alarm"] = 0
        self.refit(past)
        self._fit_weights()
        self._renew_caution(past)

    def score(self, x: np.ndarray, labels: np.ndarray, trees: np.ndarray, known: np.ndarray, first_number: int) -> None:
        """Weigh the blend on rows that it has not learnt, for a forest that learns a batch as a whole."""
        note_rows(self.solution, self.scaling, self.blend, x, labels, trees, known, first_number, self.workspace())
        self._fit_weights()

    def _fit_weights(self) -> None:
        for both in [0, 1] * 8:
            improve_weights(self.blend, both)

    def refit(self, past: Past) -> None:
        with fitting.one_blas_thread():
            self._refit(past)
        self._renew_caution(past)

    def _renew_caution(self, past: Past) -> None:
        renew_caution(self.caution, self.solution, self.blend, self.plan, len(past.slots))

    def take_batch(self, past: Past, first_number: int) -> None:
        """For a forest that learns a batch as a whole. Its samples are those from this number on."""
        self.refit(past)
        slots = past.slots[(past.numbers >= first_number) & ~np.isin(past.numbers, self.members)]
        if self.size and len(slots):
            offer_slots(
                self.solution, self.scaling, self.plan, past.samples, slots, past.stakes(slots), self.workspace()
            )

    def _step_in(self, past: Past) -> None:
        plan = self.plan[0]
        if not plan["awake"]:
            plan["awake"], plan["awake_since"], plan["choose_at"] = 1, past.newest, 0
        elif self.watch["alarm"][0] > ALARM_LEVEL:
            if not self._follow_change(past):
                return
        elif self._adds_nothing(past):
            plan["awake"], plan["refit_at"] = 0, past.newest + max(REST, past.newest // 2)
            self.blend.prior[1] = self.blend.weights[1] = self.blend.weights[0]
            self.blend.heard[:] = 0
        self._refit(past)

    def _adds_nothing(self, past: Past) -> bool:
        """Never beside a part's encoder, which costs far more."""
        plan = self.plan[0]
        is_on_trial = self.size < plan["budget"] or past.newest < plan["awake_since"] + TRIAL
        if past.spans or plan["awake"] == FOR_GOOD or is_on_trial:
            return False
        return bool(loss_where_heard(self.blend, 1) > (1 - LEAST_GAIN) * loss_where_heard(self.blend, 0))

    def _follow_change(self, past: Past) -> bool:
        """The ridge's error has risen. If labels now mean something else, set the horizon, and return True."""
        since, state = int(self.watch["alarm_since"][0]), self.solution.state[0]
        self.watch["alarm"] = 0
        slots, old = past.current(0), fitting.evenly(np.flatnonzero(self.members < since), fitting.N_TRIED)
        new = slots[past.samples.number[slots] >= since][-fitting.N_TRIED // 2 :]
        labels = np.concatenate([self.solution.label[old], past.samples.label[new]])
        points = self.solution.points[old], fitting.points_of(self.scaling, past.samples.x, new)
        if not (len(old) and len(new) and fitting.labels_have_changed(*points, labels, state["gamma"], state["ridge"])):
            return False
        self.plan["horizon"], self.watch["age"] = since, 0
        return True

    def _refit(self, past: Past) -> None:
        plan, n_classes = self.plan[0], len(self.solution.counts)
        current = past.current(int(plan["horizon"]))
        if not (plan["awake"] and len(current) and past.n_features):
            self.solution = new_ridge(1, 0, n_classes)
            self.scaling = Scaling(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
            return
        x, labels = past.samples.x, past.samples.label
        scaled = x[fitting.evenly(current, fitting.N_SCALED), : past.n_features]
        self.scaling = fitting.scaling_by_parts(scaled, past.spans, self.says)
        if len(current) >= plan["choose_at"]:
            self._choose(past, scaled, current[fitting.trial_rows(labels[current])])
            plan["choose_at"] = len(current) * (2 if len(current) < fitting.N_TRIED else 4)
        if not self.blend.n_noted[0]:
            self.blend.prior[1] = self.blend.weights[1] = PRIORS["wide" if past.n_features >= WIDE else "narrow"]
        plan["budget"] = self._budget(len(np.unique(labels[current])))
        self._solve(past, self._choose_members(past, current), current)
        growth = 0.25 if self.size < fitting.N_TRIED else 0.5 if self.size < plan["budget"] else 2
        plan["refit_at"] = past.newest + min(1 + int(growth * len(current)), REST)
        if self.size == plan["budget"] and past.newest < plan["awake_since"] + TRIAL:
            plan["refit_at"] = min(plan["refit_at"], plan["awake_since"] + TRIAL)
        n_places = min(plan["budget"], self.size + plan["refit_at"] - past.newest) + 1
        self.solution = with_places(self.solution, int(n_places))

    def _choose(self, past: Past, scaled: np.ndarray, tried: np.ndarray) -> None:
        """The kernel and the ridge, and the say of each part if there are several."""
        x, labels, spans = past.samples.x, past.samples.label[tried], past.spans

        def error_of(says: np.ndarray) -> float:
            points = fitting.points_of(fitting.scaling_by_parts(scaled, spans, says), x, tried)
            return fitting.left_out_error(points, labels, 1.5, 0.1)

        if spans not in ((), ((0, past.n_features),)) and len(tried) >= 16:
            self.says = fitting.choose_says(error_of, len(spans))
            self.scaling = fitting.scaling_by_parts(scaled, spans, self.says)
        gammas = fitting.GAMMAS_FOR_PARTS if spans else fitting.GAMMAS
        self.choice[:] = fitting.choose_kernel(fitting.points_of(self.scaling, x, tried), labels, gammas)

    def _budget(self, n_classes: int) -> int:
        """Wide rows and many classes need more members, and make the trees slower too."""
        width = len(self.scaling.mean) + TEXT_WIDTH * len(self.scaling.texts)
        wanted = max(MIN_MEMBERS, width + min(MEMBERS_PER_CLASS, width // 16) * n_classes)
        return min(wanted, self.most_members(width, n_classes))

    def _choose_members(self, past: Past, current: np.ndarray) -> np.ndarray:
        """Those that are members already, then each class's newest, then the newest."""
        samples = past.samples
        kept = survivors(
            samples.label[current], samples.number[current], set(self.members.tolist()), self.plan["budget"][0]
        )
        return current[kept]

    def _solve(self, past: Past, slots: np.ndarray, current: np.ndarray) -> None:
        x, n_classes = past.samples.x, len(self.solution.counts)
        points, labels = fitting.points_of(self.scaling, x, slots), past.samples.label[slots]
        some = fitting.points_of(self.scaling, x, fitting.evenly(current, fitting.N_SCALED))
        gamma, ridges = self.choice[0] / fitting.mean_squared_distance(some), self.choice[1] / past.stakes(slots)
        inverse = fitting.inverse_of(np.exp(-gamma * fitting.squared_distances(points)), ridges)
        targets = fitting.one_hot(labels, n_classes)
        alpha = np.ascontiguousarray(targets.T @ inverse)
        state = np.array([(len(slots), gamma, self.choice[1], 1.0)], RIDGE_STATE)
        packed = inverse[np.tri(len(slots), dtype=bool)]
        self.solution = Ridge(state, points, past.samples.number[slots], labels, packed, alpha, targets.sum(axis=0))
        classes = past.samples.label[current]
        tried = fitting.evenly(current[np.bincount(classes)[classes] > 1], fitting.N_SCALED)
        logits = self.left_out_logits(past.samples, tried)
        state["sharpness"] = fitting.choose_sharpness(logits, past.samples.label[tried])
