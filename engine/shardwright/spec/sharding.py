"""The `sharding` section: how the per-operator solver is steered."""

from pydantic import Field

from shardwright.spec.fields import Amount, CountOrZero, Section, Share


class ShardingSection(Section):
    max_departures: CountOrZero | None = Field(
        None, description="Operators that may differ from the recipe; 0 gives the recipe."
    )
    memory_gib: Amount | None = Field(
        None, description="The limit on allocated memory; by default, what fits the device."
    )
    gamma: Share = Field(0.3, description="The share of hidden traffic priced as exposed.")
    time_limit_s: Amount = Field(10.0, description="When the solver settles for its best so far.")
