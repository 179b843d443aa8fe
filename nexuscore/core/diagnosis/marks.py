"""What part a line plays in a log, whichever error it may name."""

from nexuscore.core.diagnosis.patterns import Pattern

_LEVEL_AT = r"^([^ ]+ +){0,4}[\[(<]?"
_FOREIGN_ERROR = (
    r"错误|錯誤|失败|失敗|异常|エラー|오류|실패|ошибка|\b(fehler|erreur|erro|errore)\b|échec"
)
_FAILURE_SIGN = r"^\s*\[?[✕✖✗✘×■❌⛔]"

# A line that says that it is an error.
EXCEPTION = Pattern(
    r"""^\s*(Uncaught |Unhandled exception\. |Exception in thread "[^"]*" |Caused by: |\[cause\]: )?"""
    r"[\w.$:]*(\w(Error|Exception|Interrupt)|\w\.(Error|Exception))( \[\w+\])?(:|$)",
    r"^([a-z_]\w*\.)+[A-Z]\w*[a-z]\w*(: |$)",
    r"^(panic(\(.*\))?: |thread '.*' .*panicked at)",
)
ERROR = Pattern(
    EXCEPTION.source,
    r"\b(ERROR|FATAL|CRITICAL|SEVERE|PANIC|ERR|ERRO|FAILED|FAIL)\b",
    r"(?i:(error|exception|\bfatal|\bpanic|\bfailed|\bfailure|\berr)( code)?( ?\(?\d+\)?)? ?[:\]!])",
    r"(?i:level=.?(error|fatal)|\berr(or)?=|^\W*(an? (\w+ )?)?(error|fatal|exception)\b)",
    r"(?i:^(\S+ +){0,3}(failed to|unable to|could not|cannot) |\bunexpected status\b)",
    r"\w(Error|Exception)[)({]|^curl: \(\d+\)|\*\*\* ",
    rf"(?i:^.{{0,60}}({_FOREIGN_ERROR}))",
    _FAILURE_SIGN,
)
# Anything that could be an error, in lower case.
TROUBLE = Pattern(
    r"err|exception|fatal|fail|panic|critical|severe|traceback|interrupt|unable to|could not",
    r"cannot |giv(e|ing) up|gave up|unexpected status|^curl: |\*\*\* |^([a-z_]\w*\.)+\w+(: |$)",
    r'"(result|turn\.completed|rate_limit_event)"',
    _FOREIGN_ERROR,
    _FAILURE_SIGN,
)

# A line that does not report a failure of this process, whatever words it holds.
TRACEBACK = Pattern(r"Traceback \(most recent call last\)")
FRAME = Pattern(
    r"""^\s+(at |File "|from \S+:\d|\.\.\. \d+ (more|lines|common)|\d+: +(0x|<?\w+::)|/\S+:\d+)""",
    r"^\s*[\^~]+\s*$",
)
QUOTATION = Pattern(
    FRAME.source,
    r"^\s*(>\s+)?(raise|throw|except|catch|return|def|class|import|const|let|var|if|elif) \S",
    r"^\s*[>❱]?\s*\d+\s*[|│→]|^\s*\d+:\s{2,}|^\s*(//|/\*)|^[+-]\s{2,}|^(\+\+\+|@@|\$|\++) ",
    r"^\S+\.\w{1,4}:\d+:(\s{2,}|[a-z#])",
    r"^\s*(ok \d|[✓✔√] |PASS\b|--- (PASS|SKIP)|=== RUN|# Subtest)|\b(PASSED|SKIPPED|XFAIL)\b",
    r"\.\.\. ok$",
    r"(?i:^\W*(assistant|user|thought|thinking|prompt|observation|tool[ _](result|output))[:\]>])",
    r"^(Applying: |Subject: |\[\S+ [0-9a-f]{7}\] |[0-9a-f]{7,12} [A-Za-z]|(diff|usage:) )",
    r"^\W*(I|I'(ve|ll|m|d)|Let me|Let's|Here('s| is| are)|Now|Next,|Summary:) ",
    r"^\s*([-*]|\d+\.) +(\*\*|`|[A-Z][a-z]+ )|`\w*(Error|Exception)[^`]*`",
)
PROSE = Pattern(
    r"(?i:\b(I|I've|I'll|we now|now \w+s|when(ever)?|in case|should|might|e\.g\. a|such as)\s)",
    r"(?i:\b(handl(es?|ed|ing)|returns|raises|throws|retries (on|the)|add(s|ed)|fix(es|ed))\b)",
    r"(?i:\b(implement|refactor|document|mention|simulat|explain|describ|cover)(s|ed|es|ing)\b)",
    r"(?i:^\W*(if|to|note|hint|tip|help|see|for more|make sure|done|updated|reviewed)\b)",
    r"^\s*(#+|[-*>]) |しました。.*(追加|修正|実装)|(追加|修正|実装)しました|已(添加|修复|实现)",
)
CHATTER = Pattern(
    _LEVEL_AT + r"(INFO|DEBUG|TRACE|NOTICE|INF|DBG)\b",
    r"(?i:level=.?(info|debug|trace)|^([^ ]+ +){0,2}\[(info|debug|trace)\]|^(info|debug)\b)",
)
WARNING = Pattern(
    _LEVEL_AT + r"(WARN|WARNING|WRN)\b",
    r"(?i:level=.?warn|\[warn(ing)?\]|^\W*(npm )?warn(ing)?\b)|\wWarning: |警告",
)
# Trouble in something that the process can do without.
ASIDE = Pattern(
    r"(?i:telemetry|posthog|sentry|analytics|statsig|langsmith|\botlp|clearcut|metrics? (export|push))",
    r"(?i:export(ing)? (\w+ )?(span|trace|metric)|check(ing)? for updates?|update check)",
    r"(?i:non-?fatal|\bignor(ed|ing)\b[^-]*$|continuing|event loop is closed|unclosed (client|conn))",
    r"(?i:\b(0|no) (errors?|failures?|failed)\b[^1-9]*$)",
)

# What came of an error.
RETRYING = Pattern(
    r"(?i:\b(retrying|will retry|reconnecting|backing off|falling back|trying again in)\b)",
    r"(?i:\b(attempt|retry|try) #?\d+( ?(/|of) ?\d+| failed)|\bsleeping (for )?\d|switching to)",
    r"再試行します|リトライ(します|中)|正在重试|后重试\.\.\.|재시도 중",
)
RECOVERED = Pattern(
    r"(?i:\b200 ok\b|http/[\d.]+.? 200\b|status(_code)?[=: ]+200\b|\b(recovered|reconnected)\b)",
    r"(?i:\b(retry|request|attempt|call|fallback)( #?[\d/]+)? (succeeded|successful|ok)\b)",
    r"(?i:succeeded (on|after)|(response|reply|completion) received|^tokens: .* sent)",
)
HEALTH_CHECK = Pattern(r"(?i:health|/metrics|/ping|heartbeat|upload|webhook)", ASIDE.source)
GAVE_UP = Pattern(
    r"(?i:giv(ing|es?) up|gave up|(retries|attempts) (\w+ )?(exhausted|exceeded|failed|reached))",
    r"(?i:(exhausted|exceeded|out of|reached) (all |the |max(imum)? )*(\d+ )?retr|retry ?error)",
    r"(?i:after \d+ (attempts|retries|tries)|no more retries|retry limit|max(imum)?.retries)",
)
# A last word that says that something failed, and leaves the why to an earlier line.
EPILOGUE = Pattern(
    GAVE_UP.source,
    r"(?i:exit(ed)?( with)?( non-zero)?( exit)? (code|status)|non-zero exit|\baborting\b|\bexiting\b)",
    r"(?i:^(npm|pnpm|yarn) (err|error)|elifecycle|\*\*\* .*(error \d+|stop)|build fail(ed|ure))",
    r"(?i:\b(failed|failure|aborted|error occurred|went wrong)( (in|after|at|for) [^:]*)?[.!]?$)",
    r"(?i:(failed|unable) to (get|generate|complete|run|process|call|execute|finish)[^:]*$)",
    r"(?i:error_during_execution|unknown error|\[object object\]|see (the )?(logs?|above)|full report)",
    r"(?i:for more information|re-?run (with|maven)|\[help \d\]|^\W*error\W*$)|失敗しました。?$|失败。?$",
)

# How the lines of one error hang together.
NEW_RECORD = Pattern(
    r"^\W{0,2}(\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|time=)|^\[[\w .:/-]+\] |^\{.*\}$",
    r"^(Node\.js v|During handling|The above exception|goroutine \d|stack backtrace|note: |```)",
    CHATTER.source,
    WARNING.source,
    TRACEBACK.source,
)
BODY = Pattern(r"^(\s|[}\]]|<[a-zA-Z/!]|Caused by|[{\[]$)")
CAUSED_BY = Pattern(r"^\s*(Caused by|\[cause\]|cause: |---> )")
