"""Whether a memory curve is a leak, flat, or too early to say. The method is in docs/methods.md."""

from repro_runner.judge.trend.judgement import Trend, judge, judge_counter, leading

__all__ = ["Trend", "judge", "judge_counter", "leading"]
