"""Known kinds of intrusion data, which need no options. A layout is data, not code."""

from dataclasses import dataclass, field, replace

from ld50.data.cells import count_matching_rows
from ld50.data.table import Table, fold
from ld50.data.votes import Margin

ADDRESS, IDENTIFIER, TIMESTAMP = "an address", "an identifier", "a timestamp"
DIFFICULTY = "a difficulty score, which gives the label away"


@dataclass(frozen=True)
class Layout:
    """Names are written in lower case, without spaces or punctuation, and joined by spaces."""

    name: str
    signature: str  # a table that has all these columns has this layout
    labels: str  # the first that is present is the label
    fixed: str  # a pattern for the features that the target or the network sets, not the attacker
    ignored: dict[str, str] = field(default_factory=dict)  # reason -> columns
    family: str = ""  # the attack's name, where the label only says that there is one
    columns: str = ""  # of files that have no header, as they are to be shown
    protocol: int = 0  # in such files, the position of the column that holds "tcp" and "udp"


KDD = Layout(
    "KDD",
    signature="protocoltype srcbytes dsthostsrvcount",
    labels="label labels class attack attacktype outcome target xattack",
    fixed="protocoltype|service|flag|land|dstbytes|loggedin|rootshell|is.*login|numoutboundcmds",
    ignored={DIFFICULTY: "difficulty difficultylevel level lastflag score successpred"},
    columns="""duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent
    hot num_failed_logins logged_in num_compromised root_shell su_attempted num_root
    num_file_creations num_shells num_access_files num_outbound_cmds is_host_login is_guest_login
    count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
    label""",
    protocol=1,
)
LAYOUTS = (
    KDD,
    replace(KDD, name="NSL-KDD", columns=f"{KDD.columns} difficulty"),
    Layout(
        "CICFlowMeter",
        signature="flowduration flowiatmean fwdiatmean",
        labels="label",
        fixed="protocol|d.*port|inbound|downupratio|.*(bwd|backward).*",
        ignored={
            IDENTIFIER: "flowid simillarhttp",
            ADDRESS: "sourceip srcip destinationip dstip",
            TIMESTAMP: "timestamp",
            "another spelling of the label": "attemptedcategory class",
        },
    ),
    Layout(
        "Zeek",
        signature="idorigp idrespp proto",
        labels="label",
        fixed="proto|service|idrespp|resp.*|connstate|history|local.*|missedbytes",
        ignored={IDENTIFIER: "uid tunnelparents", ADDRESS: "idorigh idresph", TIMESTAMP: "ts"},
        family="detailedlabel",
    ),
    Layout(
        "UNSW-NB15",
        signature="sbytes dbytes sttl ctstatettl",
        labels="label attackcat",
        fixed="proto|service|state|d(?!ur).*|res.*len|tcprtt|synack|ctstatettl|is.*",
        ignored={"a row number": "id", ADDRESS: "srcip dstip", TIMESTAMP: "stime ltime"},
        family="attackcat",
        columns="""srcip sport dstip dsport proto state dur sbytes dbytes sttl dttl sloss dloss
        service sload dload spkts dpkts swin dwin stcpb dtcpb smeansz dmeansz trans_depth
        res_bdy_len sjit djit stime ltime sintpkt dintpkt tcprtt synack ackdat is_sm_ips_ports
        ct_state_ttl ct_flw_http_mthd is_ftp_login ct_ftp_cmd ct_srv_src ct_srv_dst ct_dst_ltm
        ct_src_ltm ct_src_dport_ltm ct_dst_sport_ltm ct_dst_src_ltm attack_cat label""",
        protocol=4,
    ),
    Layout(
        "NetFlow",
        signature="inbytes outbytes inpkts flowdurationmilliseconds",
        labels="label attack",
        fixed=".*proto(col)?|l4dstport|.*out.*|server.*|dsttosrc.*|.*(answer|retcode)",
        ignored={
            ADDRESS: "ipv4srcaddr ipv4dstaddr",
            TIMESTAMP: "flowstartmilliseconds flowendmilliseconds",
            IDENTIFIER: "dnsqueryid",
            "the capture that the row came from": "dataset",
        },
        family="attack",
    ),
)


def recognise(table: Table) -> tuple[Table, Layout | None]:
    """The table's layout, if it is known; a table with no header gets the layout's names."""
    frame = table.frame
    present = {fold(name) for name in frame}
    for layout in LAYOUTS:
        names = layout.columns.split()
        if table.headed and present >= set(layout.signature.split()):
            return table, layout
        if len(names) == frame.shape[1] and (not table.headed or all(map(str.isdigit, present))):
            protocol_count = count_matching_rows(
                frame.iloc[:, layout.protocol], lambda name: fold(name) in ("tcp", "udp", "icmp")
            )
            vote = table.tolerance.is_supported(protocol_count, len(frame))
            margin = Margin(vote.margin, f"whether it has the {layout.name} layout", "add a header")
            table = replace(table, margins=(*table.margins, margin))
            if vote:
                return replace(table, frame=frame.set_axis(names, axis=1)), layout
    return table, None
