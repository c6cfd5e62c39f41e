import pytest

from vllm_doctor.formats.python_answers import Methods

OWN = '''class Own(Base):
    sizes: list[int] = [64, 128]

    @classmethod
    def takes(cls, size: int) -> bool:
        """A docstring."""
        if size % 8 != 0:
            return False
        if ask_the_gpu():
            return size <= 512
        return size <= 256 and super().takes(size)

    def loops(self, size):
        for each in self.sizes:
            return True
'''
BASE = """class Base:
    @classmethod
    def takes(cls, size):
        listed = cls.sizes
        return not listed or size in listed

    def recurs(cls):
        return cls.recurs()
"""


@pytest.mark.parametrize(
    ("method", "arguments", "answer"),
    [
        ("takes", [100], False),
        ("takes", [128], True),
        ("takes", [72], None),
        ("takes", [1024], False),
        ("takes", ["text"], None),
        ("loops", [1], None),
        ("recurs", [], None),
        ("absent", [], None),
    ],
)
def test_an_answer_needs_every_open_path_to_agree(method, arguments, answer):
    assert Methods([OWN, BASE]).answer(method, *arguments) is answer


def test_a_function_that_is_stood_in_for_settles_the_path():
    methods = Methods([OWN, BASE])
    methods.outside = {"ask_the_gpu": lambda: True}
    assert methods.answer("takes", 72) is True
