"""SLiMFast at work between kernel calls: refits, the choice of learner, and deciding entities again."""
