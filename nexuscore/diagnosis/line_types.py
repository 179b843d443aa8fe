"""What part a line plays in a log, whichever error it may name."""

from nexuscore.diagnosis.patterns import Pattern, any_case

_LEVEL_AT = r"^([^ ]+ +){0,4}[\[(<]?"
_FAILURE_SIGN = r"^\s*\[?[✕✖✗✘×■❌⛔]"

# A line that says that it is an error.
EXCEPTION = Pattern(
    r'^\s*(Uncaught |Unhandled exception\. |Exception in thread "[^"]*" |Caused by: |\[cause\]: )?'
    r"[\w.$:]*(\w(Error|Exception|Interrupt)|\w\.(Error|Exception))( \[\w+\])?(:|$)",
    r"^([a-z_]\w*\.)+[A-Z]\w*[a-z]\w*(: |$)",
    r"^\S+\.rb:\d+:in .* \([A-Z][\w:]+\)$",
    r"^E[A-Z]{3,}: [a-z]",
    r"^(panic(\(.*\))?: |thread '.*' .*panicked at)",
)
ERROR = Pattern(
    EXCEPTION,
    _FAILURE_SIGN,
    r"\b(ERROR|FATAL|CRITICAL|SEVERE|PANIC|ERR|ERRO|FAILED|FAIL)\b",
    r"\w(Error|Exception)[)({]|^curl: \(\d+\)|\*\*\* |^npm error|\bAPI [Ee]rror",
    r"^ ! \[(remote )?rejected\]|^E: |^\s*ERR_PNPM",
    any_case(
        r"(error|exception|\b(fatal|panic|failed|failure|err))( code)?( ?\(?\d+\)?)? ?[:\]!]",
        r"level=.?(error|fatal)|\berr(or)?=|^\W*(an? (\w+ )?)?(error|fatal|exception)\b",
        r"^\W*(\S+: )?(failed to|unable to|could not|cannot) |\bunexpected status\b",
        r"\bfailed (with|after|\()|^\W*(fehler|erreur|erro|errore|échec|ошибка)\b",
        r"(fehler|erreur|\berro|errore|ошибка|错误|錯誤|失败|失敗|异常|エラー|오류|실패) ?[:：\]]",
        r"^\W*(błąd|hata|lỗi|fout|fel|feil|fejl|virhe|chyba|hiba|eroare|kesalahan|помилка) ?:",
        r"失敗しました|发生错误|エラーが発生",
    ),
)
# A cheap first sieve: the stems of anything that could be an error or its end, and other scripts.
SUSPECT = any_case(
    r"err|exception|fatal|fail|panic|critical|severe|traceback|interrupt|unable|cannot|not ",
    r"invalid|limit|quota|credit|balance|usage|too |exceed|exhaust|api.?key|login|auth|expired",
    r"denied|forbid|block|reject|violation|timed|timeout|connect|econn|overload|unavailable",
    r"capacity|hunk|patch|conflict|fault|killed|memory|curl: |\*\*\* |giv(e|ing) up|gave up",
    r"^e: |outside|no such|no space|missing|reached|stuck|unknown|unrecogni",
    r'\b[45]\d\d [a-z]|\b200\b|succe|recovered|received|tokens: |"result"|turn\.completed',
    r"[À-ӿ✕✖✗✘×■❌⛔぀-힣]",
)

# A line that does not report a failure of this process, whatever words it holds.
TRACEBACK = Pattern(r"Traceback \(most recent call last\)")
CARETS = Pattern(r"^\s*[\^~]+\s*$")
FRAME = Pattern(
    r'^\s+(at |File "|from \S+:\d|\.\.\. \d+ (more|lines|common)|\d+: +(0x|<?\w+::)|/\S+:\d+)',
    r"^at [\w.$<>]+\(.*\)|^#\d+ (/|\{main\})|^\s*\+-[-+]{8}",
    CARETS,
)
SOURCE = Pattern(
    FRAME,
    r"^\s*(>\s+)?(raise|throw|except|catch|return|def|class|import|const|let|var) [^ :]",
    r"^\s*[>❱]?\s*\d+\s*[|│→]|^\s*\d+:\s{2,}|^\s*(//|/\*)|^[+-]\s{2,}|^(@@|\$|\++) ",
    r"^\S+\.\w{1,4}:\d+:(\s{2,}|[a-z#])",
)
QUOTATION = Pattern(
    SOURCE,
    r"^\s*(ok \d|[✓✔√] |PASS\b|--- (PASS|SKIP)|=== RUN|# Subtest)|\b(PASSED|SKIPPED|XFAIL)\b",
    r"^(Running|Executing|Run|Command|Task|Title|Query|Question|Input):? .*[\"'`]",
    r"^\s*[A-Z]+(_[A-Z]+)+=",
    r'^\s+--?[a-z][\w-]*.*  +\w|"(GET|POST|PUT|HEAD) /\S* HTTP/[\d.]+" \d',
    r"^\s*(\[\w+\] |[-*] )\S+\.\w{1,4}:\d+ \w|^\S+\.(log|txt|md|out|jsonl?|csv):[^ ]",
    r"\.\.\. ok$",
    r"^(Applying: |HEAD is now |Subject: |\[\S+ [0-9a-f]{7}\] |[0-9a-f]{7,12} [A-Za-z])",
    r"^(diff |usage:|hint: )",
    r"^\W*(I|I'(ve|ll|m|d)|Let me|Let's|Here('s| is| are)|Now|Next,|Summary:) ",
    r"^\s*([-*]|\d+\.) +(\*\*|`|(Add|Fix|Handle|Retr|Updat|Implement)\w* )",
    r"^[^:]*`\w*(Error|Exception)",
    any_case(r"^\W*(assistant|user|thought|thinking|prompt|observation|tool[ _]?\w*)[:\]>]"),
)
PROSE = any_case(
    r"\b(i|i've|i'll|we now|now \w+s|when(ever)?|in case|should|might|means|such as)\s",
    r"\b(handl(es?|ed|ing)|returns|raises|throws|retries (on|the)|add(s|ed)|fix(es|ed))\b",
    r"\b(implement|refactor|document|mention|simulat|explain|describ|cover)(s|ed|es|ing)\b",
    r"\berrors (are|were)\b|^\W*(if|to|note|hint|tip|help|see|for more|make sure|done|updated)\b",
    r"^\s*(#+|[-*>]|\d+\.) |(追加|修正|実装)しました|已(添加|修复|实现)",
)
MARKDOWN = Pattern(
    r"^#{1,4} [A-Z]|^\|[ :]?-{3}|\*\*\w[^*]*\*\*|^(I|I'(ve|ll|m)|Here('s| is| are)) "
)
SENTENCE = Pattern(r"^([-*] |\d+\. )?[A-Z][a-z']*,?( [^ ]+){5,}[.:]$|。$")
MINOR = Pattern(
    _LEVEL_AT + r"(INFO|DEBUG|TRACE|NOTICE|WARN|WARNING|INF|DBG|WRN)\b",
    r"\wWarning: |^([^ ]+ +){0,2}\[?警告",
    any_case(
        r"level=.?(info|debug|trace|warn)|^([^ ]+ +){0,2}\[(info|debug|trace|warn|warning)\]",
        r"^\W*(npm )?(info|debug|warn|warning)\b",
    ),
)
WARNING = any_case(r"warn|\bwrn\b|警告")
# Trouble in something that the process can do without.
ASIDE = any_case(
    r"telemetry|posthog|\bsentry|statsig|langsmith|\botlp|clearcut|metrics? (export|push)",
    r"(export|flush|send)(ing)? (\w+ )?(span|trace|metric|analytics)|for updates?\b|update check",
    r"\b(clean-?up|teardown|slack|notif(y|ier|ication))\b ?[:\]]|\bmcp server\b.*fail",
    r"non-?fatal|\(ignored\)|[,;] ignor(ed|ing)|continuing",
    r"event loop is closed|unclosed (client|conn)",
    r"^[^1-9]*\b(0|no) (errors?|failures?|failed)\b[^1-9]*$",
)

# What came of an error.
RETRYING = any_case(
    r"\b(retrying|will retry|reconnecting|backing off|falling back|trying again in|switching to)\b",
    r"\b(attempt|retry|try) #?\d+( ?(/|of) ?\d+| failed)|\bsleeping (for )?\d",
    r"再試行します|リトライ(します|中)|正在重试|后重试\.\.\.|재시도 중",
)
RETRY_ADVICE = any_case(r"\b(before|consider|try) retrying\W*$")
RECOVERED = any_case(
    r"\b200 ok\b|http/[\d.]+.? 200\b|status(_code)?[=: ]+200\b|\b(recovered|reconnected)\b",
    r"\b(retry|request|attempt|call|fallback)( #?[\d/]+)? (succeeded|successful|ok)\b",
    r"succeeded (on|after)|(response|reply|completion) received|^tokens: .* sent",
)
NEXT_TURN = Pattern(r"^(codex|thinking)$|^⏺ \w")
FAILED_REQUEST = Pattern(r'HTTP Request: POST \S+ "HTTP/[\d.]+ [45]\d\d')  # As httpx logs one.
PROGRESS = any_case(
    r"\b(done|ok|wrote|saved|generated|completed?|finished|succe\w+|passed)\b|[✓✔✅]"
)
TESTS_PASSED = Pattern(r"\b\d+ (tests? )?pass(ed|ing)\b|^test result: ok|^OK$")
WINDING_DOWN = any_case(
    r"shut|clos(ed|ing)|clean|stop|exit|flush|cach|upload|artifact|post.job|session"
)
COUNTS_FAILURES = any_case(r"fail|\berrors\b|abort|skipped|incomplete")
HOUSEKEEPING = any_case(r"health|/metrics|/ping|heartbeat|upload|webhook", ASIDE)
GAVE_UP = any_case(
    r"giv(ing|es?) up|gave up|(retries|attempts) (\w+ )?(exhausted|exceeded|failed|reached)",
    r"(exhausted|exceeded|out of|reached) (all |the |max(imum)? )*(\d+ )?retr|retry ?error",
    r"failed after \d+ (attempts|retries|tries)|retried \d+ times|no more retries",
    r"retry limit|max(imum)?.retries",
    r"max(imum)? attempts|最大重试|重试.*(用尽|耗尽|均失败|后仍)",
    r"(リトライ|再試行).*上限|최대 재시도",
    r"nach \d+ versuchen|après \d+ tentatives|(tras|después de|após) \d+ (intentos|tentativas)",
)
# A last word that says that something failed, and leaves the why to an earlier line.
EPILOGUE = any_case(
    GAVE_UP,
    r"exit(ed)?( with)?( non-zero)?( exit)? (code|status)|non-zero exit|\b(aborting|exiting)\b",
    r"^(npm|pnpm|yarn) (err|error)|elifecycle|\*\*\* .*(error \d+|stop)|build fail(ed|ure)",
    r"\b(failed|failure|aborted|error occurred|went wrong)( (in|after|at|for) [^:]*)?[.!]?$",
    r"(failed|unable) to (get|generate|complete|run|process|call|execute|finish)[^:]*$",
    r"error_during_execution|unknown error|\[object object\]|see (the )?(logs?|above)|full report",
    r"for more information|re-?run (with|maven)|\[help \d\]|^\W*error\W*$|^node\.js v\d",
    r"did not (produce|complete|finish|succeed)[^:]*$",
    r"(step|job|task|stage|run) (\S+ )?failed[^:]*$",
    r"command (failed|exited)|(失敗しました|失败)。?$",
)

# A line that explains nothing, even as a program's last words.
ROUTINE = Pattern(
    MINOR, FRAME, RETRYING, RECOVERED, TRACEBACK, r'^\{"|^Node\.js v|^https?://\S+$|^\[… '
)

# How the lines of one error hang together.
NEW_RECORD = Pattern(
    r"^\W{0,2}(\d{4}[-/]\d\d[-/]\d\d|\d\d:\d\d:\d\d|time=)|^\[[\w .:/-]+\] |^\{.*\}$|^\[… ",
    r"^(Node\.js v|During handling|The above exception|goroutine \d|stack backtrace|note: |```)",
    MINOR,
    TRACEBACK,
    EXCEPTION,
)
BODY = Pattern(r"^(\s|[}\]]|<[a-zA-Z/!]|Caused by|[{\[]$|(Body|Response|Details?|Message): )")
REQUEST = Pattern(
    r"""^\s+(\{ role: '\w+', )?["']?(content|prompt|text|system|input|instructions)["']?: ["'`]""",
    r"""^\s+(data|body): ["'`]\{"(model|messages|input|prompt|contents)\b""",
)
CAUSED_BY = Pattern(r"^\s*(Caused by|\[cause\]|cause: [^un]|---> )")
