"""Public data sets: whose they are, where they come from, and their checksums."""

from dataclasses import dataclass

from ld50.errors import SettingError, choices


@dataclass(frozen=True)
class Remote:
    name: str  # ends in .gz if it is stored compressed
    source: str  # REPOSITORY/COMMIT/PATH of a mirror on GitHub
    sha256: str  # of the unpacked bytes


@dataclass(frozen=True)
class PublicSet:
    credit: str
    home: str
    files: tuple[Remote, ...] = ()  # none: it needs a manual download


NSL = "defcom17/NSL_KDD/27bbbdf5c5cccf9970b8b6037a0f19dc09c5a0a9"
CIC = "Canadian Institute for Cybersecurity"
PUBLIC_SETS = {
    "nsl-kdd": PublicSet(
        "Tavallaee, Bagheri, Lu and Ghorbani, A Detailed Analysis of the KDD CUP 99 Data Set, "
        f"2009; {CIC}",
        "https://www.unb.ca/cic/datasets/nsl.html",
        (
            Remote(
                "KDDTrain+.txt.gz",
                f"{NSL}/KDDTrain+.txt",
                "1b86d2f957b33082081bba410fe129b475efebcc13c9014c3f447c8271aadf95",
            ),
            Remote(
                "KDDTest+.txt.gz",
                f"{NSL}/KDDTest+.txt",
                "fa46b0935342616aa83b7c2578db355b6a7aaabbc492248172c7a1e8b7ab8f84",
            ),
        ),
    ),
    "kddcup99": PublicSet(
        "KDD Cup 1999 Data; UCI KDD Archive",
        "https://kdd.ics.uci.edu/databases/kddcup99/kddcup99.html",
        (
            Remote(
                "kddcup.data_10_percent.gz",
                "Kapetis/ST2/6d94539ad0398088efa114c7749637d61a2b4f10/kddcup.data_10_percent.gz",
                "f8c8267ebcd9c0ed1fd7d6277fe5bfff8732e9b7db8e61b873542b2a534b6f9a",
            ),
            Remote(
                "corrected.gz",
                "potash/brf-example/cb1486bbec7069eec30474bce4bf9478e867e9d2/data/corrected.gz",
                "547dfb9c0f0dc1d9944219ec79e851191faebaeb8acbfa1cd171c418397052a4",
            ),
        ),
    ),
    "pima": PublicSet(
        "Pima Indians Diabetes; National Institute of Diabetes and Digestive and Kidney Diseases",
        "https://www.openml.org/d/37",
        (
            Remote(
                "diabetes.csv",
                "npradaschnor/Pima-Indians-Diabetes-Dataset/"
                "977a0ba62e05286f4b27c7ab6a85eb033a3b5d8e/diabetes.csv",
                "b78029447fae2743b3218bb2b76ef0d04afe8d7e55ce2faf4d1ec82d8f8ae8ac",
            ),
        ),
    ),
    "cic-ddos2019": PublicSet(
        f"Sharafaldin, Lashkari, Hakak and Ghorbani, 2019; {CIC}",
        "https://www.unb.ca/cic/datasets/ddos-2019.html",
    ),
    "cicids2017": PublicSet(
        f"Sharafaldin, Lashkari and Ghorbani, 2018; {CIC}",
        "https://www.unb.ca/cic/datasets/ids-2017.html",
    ),
    "cse-cic-ids2018": PublicSet(
        f"Communications Security Establishment and {CIC}",
        "https://registry.opendata.aws/cse-cic-ids2018",
    ),
    "iot23": PublicSet(
        "Garcia, Parmisano and Erquiaga, 2020; Stratosphere Laboratory",
        "https://doi.org/10.5281/zenodo.4743746",
    ),
    "unsw-nb15": PublicSet(
        "Moustafa and Slay, 2015; UNSW Canberra",
        "https://research.unsw.edu.au/projects/unsw-nb15-dataset",
    ),
    "netflow": PublicSet(
        "The NF-* data sets; University of Queensland",
        "https://staff.itee.uq.edu.au/marius/NIDS_datasets/",
    ),
}


def public_set(name: str) -> PublicSet:
    if name not in PUBLIC_SETS:
        raise SettingError(f"There is no data set '{name}'. {choices(name, PUBLIC_SETS)}")
    return PUBLIC_SETS[name]
