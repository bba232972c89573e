"""No-op replacements for Malmo's functions that download and start Minecraft."""

from blockstep.malmo_compat.binding.log import print_notice_once


def launch_minecraft(*args: object, **kwargs: object) -> None:
    print_notice_once(
        "Skipped the script's call to set up Minecraft. Start a real client with `blockstep launch malmo`."
    )


download = set_malmo_xsd_path = launch_minecraft
