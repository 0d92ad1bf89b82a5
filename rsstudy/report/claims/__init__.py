"""Every claim of the three papers. Each paper's first claim is its main one."""

from rsstudy.report.claims import lvam, ncc_net, three_level

CLAIMS = {"NCC-Net": ncc_net.CLAIMS, "LVAM": lvam.CLAIMS, "Three-level": three_level.CLAIMS}
CAVEATS = {
    "LVAM": "LVAM's verdicts are on our reconstruction: our copy of its paper has no equations."
}
