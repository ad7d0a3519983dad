"""Advantage actor-critic: the synchronous form of Mnih et al., 2016."""

from speedrun.algos.on_policy import OnPolicy, OnPolicySettings


class A2C(OnPolicy):
    """One step up the policy gradient for each short rollout, which is all that OnPolicy does."""

    recordable = False  # its batches vary in size
    settings_type = OnPolicySettings
