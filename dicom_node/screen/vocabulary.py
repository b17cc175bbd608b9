"""The words that headers use, in several languages. Text is upper-cased and stripped of accents and dots first."""

import re
import unicodedata


def normalized(text: str) -> str:
    bare = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    # "p.a." is one word; "Thorax.lat" is two.
    joined = re.sub(r"\b([A-Z])\. ?([A-Z])\b", r"\1\2", unicodedata.normalize("NFC", bare).upper())
    return re.sub(r"[\W_]+", " ", joined)


def _words(whole: str, parts: str = "") -> re.Pattern[str]:
    return re.compile("|".join([rf"(?<![A-Z])(?:{'|'.join(whole.split())})(?![A-Z])", *parts.split()]))


CHEST = _words(
    "CXR LUNGS? LUNGEN? PULMO[A-Z]* POUMONS? POLMON[EI] KEUHKO[A-Z]* AKCIGER KLATKA HRUDNIK",
    "CHEST THORAX TORAX TORACE THORAKS TORAKS 胸部 胸片 肺 흉부 ГРУДН ЛЕГКИ ОГК",
)
ELSEWHERE = _words(
    "ABDOMEN ABDOMENPELVIS ANKLE ARM BREAST CALCANEUS CLAVICLE COCCYX [CLST]?SPINE LSSPINE TLSPINE ELBOW EXTREMITY "
    "FEMUR FINGER FOOT FOREARM HAND HEAD HIP HUMERUS JAW KNEE LEG LOWER?LEG MANDIBLE MAXILLA NECK PATELLA PELVIS "
    "SCAPULA SHOULDER SINUS SKULL THIGH THUMB TIBIA TMJ TOE TOOTH WRIST"
)
FRONTAL = _words(
    "PA AP FRONTALE? FACE POSTERO\\s?ANTERIOR ANTERO\\s?POSTERIOR",
    "正面 正位 정면",
)
SIDEWAYS = _words(
    "LL RL LAT LATERALE? LATERAAL SEITL[A-Z]* PROFIL PERFIL OBL OBLIQUE [LR][AP]O [LR]L[DO] DECUB DECUBITUS",
    "側面 侧位 측면",
)
DERIVED = _words("BONE KNOCHEN[A-Z]* SOFT\\s?TISSUE WEICHTEIL[A-Z]* SUBTRA[CK]T[A-Z]* (?:BONE|RIB)\\s?SUPPRESS[A-Z]*")
RESULT = _words("AI KI CAD[A-Z0-9]* HEAT\\s?MAP RESULTS? FINDINGS? REPORT SCREEN\\s?(?:SAVE|SHOT|CAPTURE) OVERLAY")
