"""Seeded, made-up secrets and look-alikes in many surroundings, for tests and the benchmark.

A line of a table is a template. «a32» is a secret of 32 characters of alphabet `a`, «~a32» is
such text that is no secret, «w» is a password as a person would choose it, «g» is a UUID, and ⏎
is a line end. The tables also hold cases that redaction is known to get wrong.
"""

import json
import random
import re
import string
import uuid
from typing import NamedTuple

from tests.support.secrets import ALPHANUMERIC, HEX, URL_SAFE, leaks

ALPHABETS = {
    "a": ALPHANUMERIC,
    "u": URL_SAFE,
    "h": HEX,
    "b": ALPHANUMERIC + "+/",
    "s": ALPHANUMERIC + "!#%^*()@+",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "L": string.ascii_letters,
    "d": string.digits,
}

SURROUNDINGS = {
    "plain": lambda text: text + "\n",
    "log": lambda text: f"2026-01-01T00:00:00Z INFO {text}\nexit 1\n",
    "json": lambda text: json.dumps({"message": text, "n": 1}, ensure_ascii=False),
    "json_in_json": lambda text: json.dumps(
        json.dumps({"out": f"start\n{text}\nend"}, ensure_ascii=False), ensure_ascii=False
    ),
    "colour": lambda text: f"\x1b[31m{text}\x1b[0m\r\n",
}

# Keys that stand alone.
KEYS = r"""
acme_live_«a32»
zpka_«h32»_«h8»
sk-«h32»
pk-lf-«~g» sk-lf-«g»
tgp_v1_«u43»
cohere «a40»
«h32».«a16»
sk-or-v1-«h64»
pa-«u43»
ctx7sk-«g»
glpat-«u27».01.«~l9»
xoxb-«~d12»-«~d13»-«a24»
dapi«h32»-2
sbp_«h40»
lsv2_pt_«h32»_«h10»
pcsk_«~a6»_«a60»
tskey-auth-«~a12»-«a32»
SG.«u22».«u43»
hvs.«u90»
ya29.«u120»
1//0«u100»
FlyV1 fm2_«b200»
sntrys_eyJ«b90»==_«b43»
ATATT3x«u180»=«~U8»
dp.st.prd.«a42»
v1.0-«h24»-«h146»
pnu_«a36»
AGE-SECRET-KEY-1«U58»
tfe_«a40»
NRAK-«U27»
shpat_«h32»
key-«h32»
re_«~a8»_«a24»
lin_api_«a40»
secret_«a43»
«~d10»:AA«u33»
sq0atp-«u22»
ops_eyJ«a200»
mfa.«u84»
sgp_«~h16»_«h40»
A3-«U6»-«U11»-«U5»-«U5»-«U5»
pat-na1-«g»
dckr_pat_«u27»
pypi-AgEIcHlwaS5vcmc«u120»
v4.public.«u150»
«b40»
nvapi-«u64»
unkey_«a24»
bb_live_«u27»
cr_pat_«h48»
sk_«h48»
nk-«u43»
dtn_«h64»
vk_«u36»
xyzcorp-«u48»
Atza|«u120»
«~d3»|«a48»
00D«~a12»!«a96»
ghs_«a36»
rpa_«U40»«l6»
github_pat_«a22»_«a59»
pplx-«a48»
glsa_«a32»_«~h8»
PMAK-«h24»-«h34»
glffct-«u20»
hf_«L34»
sk-admin-«u100»
xai-«a80»
dop_v1_«h64»
fw_«a24»
AKIA«U16»
lob_live_«h35»
live_«a30»
test_«a30»
sq0idp-«u22»
EAAG«a150»
api-«g»
sdk-«g»
tok_«a27»
ntn_«d11»«a35»
CFPAT-«u43»
hc_«a48»
st.«~g».«h32».«h32»
pit-«g»
nylas_v0_«a64»
gsk_«a52»
cs_«h40»
rk_live_«a99»
AIzaSy«u33»
«~a3»8Q~«u34»
«a52»JQQJ99BA«a24»
«l52»
MT«a24».«~a6».«u38»
tvly-dev-«a32»
mg_key_«h32»
wandb_v1_«u77»
xoxe.xoxp-1-«a160»
oy2«l43»
glrt-t1_«u20»
CCIPAT_«~a22»_«h40»
ico-«a32»
sk.eyJ«a60».«u22»
fal_«~g»:«h32»
kp_«h32»
lmnr-«a64»
PVEAPIToken=u@pam!t=«g»
cko_sk_«l26»
access_token$production$«~l16»$«h32»
tskey-client-«~a16»-«a33»
nfp_«a36»
cb_«a32»
ZT«a38»
"""

# Secrets that only a name or a place gives away.
SETTINGS = r"""
<password>«w»</password>
<ApiKey type="x">«h32»</ApiKey>
<add key="SmtpPassword" value="«s14»" />
<input type="hidden" name="csrf_token" value="«a32»">
<property name="hibernate.connection.password">«a12»</property>
api_token = "«l24»"
machine api.example.com login bob password «a14»
machine x.org⏎  login bob⏎  password «w»
curl -u admin:«w» https://x.test
curl --user 'bob:«s14»' https://x.test
curl -H "X-Api-Key: «h32»" https://x.test
docker login -u bob -p «a16» registry.test
docker login --password «w» registry.test
mysql -uroot -p«a14» app
mysqldump -h db -u root -p'«s14»' app
sshpass -p «w» ssh h
redis-cli -h r -a «a20» ping
PGPASSWORD=«w» psql -h db
Config(api_key='«h32»', timeout=30)
Settings(db_password=SecretStr('«w»'))
{Host:db User:app Password:«a14» Port:5432}
&main.Cfg{Token:"«l20»", Retries:3}
map[Authorization:[Bearer «a30»] Accept:[*/*]]
http.Header{"X-Api-Key":[]string{"«h32»"}}
[(b'authorization', b'Bearer «h40»'), (b'accept', b'*/*')]
[('x-api-key', '«l28»')]
['tool', '--api-key', '«h32»', '--verbose']
- name: DB_PASSWORD⏎  value: «w»
- name: API_TOKEN⏎  value: "«h32»"
{"name": "DB_PASSWORD", "value": "«a14»"}
{⏎  "Name": "STRIPE_SECRET",⏎  "Value": "«a24»"⏎}
  + master_password = "«s16»"
  ~ password = "«a14»" -> "«a15»"
//registry.npmjs.org/:_authToken=«g»
_auth = «b40»
https://b.s3.amazonaws.com/o?X-Amz-Signature=«h64»&X-Amz-Expires=60
https://a.blob.core.windows.net/c?sv=2022&sig=«a43»%3D
https://maps.test/api?key=«h32»&q=1
https://app.test/cb?code=«u30»&state=1
パスワード：«w»です
APIキーは«h32»です
トークン「«l24»」が無効です
DefaultEndpointsProtocol=https;AccountName=a;AccountKey=«b86»==;EndpointSuffix=core
Server=db;User Id=sa;Pwd=«s14»;Encrypt=true
Driver={ODBC};UID=a;PWD={«s14»};
app:«a14»@tcp(db:3306)/app
redis://:«a20»@cache:6379/0
amqps://u:«s16»@mq.test/v
https://«h32»@o1.ingest.sentry.io/12
jdbc:postgresql://db/app?user=a&password=«a14»&ssl=true
Cookie: theme=dark; sid=«u30»; x=1
Set-Cookie: _app_session=«a40»; Path=/; HttpOnly
curl -b 'session=«a32»' https://x.test
Proxy-Authorization: Basic «b24»
Authorization: Token «h40»
Authorization: AWS4-HMAC-SHA256 Credential=x/2026/s3, SignedHeaders=host, Signature=«h64»
Authorization: Digest username="a", realm="b", response="«h32»"
Authorization: «g»
PRIVATE-TOKEN: «u20»
Ocp-Apim-Subscription-Key: «h32»
DD-API-KEY: «h32»
password: |⏎  «a20»⏎next: 1
client_secret: >-⏎    «u40»
db:⏎  pass: «a14»
ENV API_KEY «h32»
export MAILGUN_KEY=«h32»
$env:API_TOKEN = '«l24»'
:password => "«w»"
'secret' => '«h32»',
define('DB_PASSWORD', '«s14»');
os.environ["SERVICE_TOKEN"] = "«h32»"
conn.setPassword("«w»");
const apiKey: string = "«h32»";
CREATE USER a WITH PASSWORD '«w»';
CREATE USER a IDENTIFIED BY '«w»';
aws configure set aws_secret_access_key «b40»
Incorrect API key provided: «h32». See docs
Your temporary password is «w»
-Dspring.datasource.password=«w»
openssl rsa -passin pass:«a14» -in k
keytool -storepass «a14» -list
--from-literal=db-password=«w»
SECRET_KEY = 'django-insecure-«s50»'
"auths": {"r.test": {"auth": "«b40»"}}
client-key-data: «b120»
grant_type=refresh_token&refresh_token=«u40»&client_id=abc
redirect=https%3A%2F%2Fx.test%2F%3Faccess_token%3D«h32»%26a%3D1
{&quot;password&quot;:&quot;«a14»&quot;}
| api_key | «h32» |
requirepass «a20»
PrivateKey = «b43»=
OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=«a22»
https://acme.webhook.office.com/webhookb2/«~g»@«~g»/IncomingWebhook/«h32»/«~g»
https://discord.com/api/webhooks/«~d18»/«u68»
https://api.telegram.org/bot«~d10»:AA«u33»/sendMessage
otpauth://totp/a?secret=«U32»&issuer=x
auth=('bob', '«w»')
passphrase: correct horse «L12» staple
SLACK_WEBHOOK_URL=https://chat.internal/in/«a26»
db.host:5432:app:bob:«a16»
REDISCLI_AUTH=«w»
TOKEN_PROD_EU=«h32»
"api_keys": ["«h32»", "«h32»"]
htpasswd -b f bob «a14»
vault login «a26»
X-Hub-Signature-256: sha256=«~h64» secret=«l16»
Bearer «g»
sessionid=«l32»
mnemonic_secret:	«h32»
{"d":"«u43»","kty":"EC"}
**Password:** `«w»`
{"headers":{"x-goog-api-key":"«u39»"}}
headers: { 'Authorization': 'Bearer «u40»', 'x': 1 }
> Authorization: bearer «a30»
HTTP_AUTHORIZATION=Basic «b28»
wget --http-password=«w» x
wget --header="X-Auth-Token: «h32»" x
az login --service-principal -u id -p «u34» --tenant t
helm install --set auth.rootPassword=«w»,a=1 x
kubectl create secret generic s --from-literal=token=«h32»
gh secret set X --body «a24»
smbclient -U bob%«a12» //h/s
zip -P «a12» a.zip
mongodb+srv://u:«a16»@c.test/db
sqlserver://h;user=sa;password=«s12»;x=1
host=db user=a password=«a12» sslmode=require
password='«w»' dbname=x
git clone https://oauth2:«a20»@git.test/a.git
https://«h40»@github.com/a/b
[default]⏎aws_secret_access_key = «b40»⏎region = x
aws_session_token=«b300»
"SecretAccessKey": "«b40»",
"SecretString": "«w»"
<SecretAccessKey>«b40»</SecretAccessKey>
<key>APIKey</key>⏎<string>«h32»</string>
<password>⏎  «a16»⏎</password>
data:⏎  password: «b16»⏎  tls.key: «b100»
  DB_PASS: «w»
- MYSQL_ROOT_PASSWORD=«L10»
- "REDIS_PASSWORD=«w»"
password: '«w»' # prod
secret_key_base: «h128»
JWT_SECRET=«L24»
APP_KEY=base64:«b43»=
ENCRYPTION_KEY="«h64»"
pin: «d6»
Credentials { access_token: "«a30»", expires: 1 }
Credentials[username=bob, password=«a12»]
User(name=bob, password=«L12»)
#<Config @api_key="«h32»">
["password"]=> string(12) "«a12»"
[password] => «a12»
level=info msg="login" token=«l26» user=a
Using token «h40» for auth
api key «h32» is invalid
Invalid API key: «l32»
the password for admin is «w»
Generated root password: «a20»
Login with admin / «a16»
X-Amz-Security-Token=«a100»%2B«a40»&x=1
?apikey=«U16»&symbol=IBM
?appid=«h32»
#access_token=«u40»&token_type=bearer
"cookies": {"sid": "«a24»"}
<Cookie sessionid=«l32» for x.test/>
cookie: connect.sid=s%3A«u32».«a43»
setx API_KEY "«h32»"
set -x GITHUB_TOKEN «h40»
+ export NPM_TOKEN=«g»
declare -x VAULT_TOKEN="«a24»"
echo «a20» | docker login --password-stdin
req.Header.Set("X-API-Key", "«h32»")
os.getenv("API_KEY", "«h32»")
.header(AUTHORIZATION, "Bearer «a30»")
Content-Disposition: form-data; name="password"⏎⏎«a14»
認証トークン: «l24»
DBのパスワード＝«a12»、ユーザー＝a
Passwort: «w»
contraseña: «w»
Private-Lines: 2⏎«b64»⏎«b64»
sk-ant-api03-«u40»⏎«u53»
https://chat.googleapis.com/v1/spaces/A/messages?key=«u39»&token=«u43»
https://hooks.slack.com/services/T0«~U8»/B0«~U8»/«a24»
wpa_passphrase=«w»
community-string «a12»
SharedAccessSignature sr=x&sig=«a43»%3D&se=1
X-Vault-Token: «a26»
client_assertion=«u120»
{"otp_secret":"«U16»"}
TWILIO_AUTH=«h32»
DD_APP_KEY=«h40»
mailPassword=«w»
bindpw «w»
Pass: «w»
"""

# Text that must come through whole.
LOOK_ALIKES = r"""
token = get_token()
password = os.environ["DB_PASSWORD"]
api_key=os.getenv("OPENAI_API_KEY")
client = OpenAI(api_key=api_key, timeout=30)
self.token = token
    password: str
    password: Optional[str] = None
def login(user, password=None):
if token == "":
const token = await fetchToken();
password = form.cleaned_data
secret: ${{ secrets.DEPLOY_KEY }}
API_KEY=${API_KEY:-}
API_KEY=<your-api-key>
OPENAI_API_KEY=your-key-here
Authorization: Bearer $TOKEN
Authorization: Bearer <token>
headers = {"Authorization": f"Bearer {token}"}
invalid token: expected identifier
SyntaxError: Unexpected token '<', "<!DOCTYPE "... is not valid JSON
Unexpected token: punc (,)
FATAL: password authentication failed for user "app"
Access denied for user 'root'@'localhost' (using password: YES)
error: password: too short
Password: ⏎
token: expired
missing bearer token in request
Bearer authentication is required
WWW-Authenticate: Bearer realm="api", error="invalid_token"
max_tokens=4096 input_tokens: 123456 token_count=12345678
"cache_read_input_tokens": 1234567
token_type=bearer token_url=https://x.test/oauth/token
PASSWORD_FILE=/run/secrets/db_password
SSH_AUTH_SOCK=/tmp/ssh-«~a10»/agent.123
PWD=/home/a/proj OLDPWD=/home/a
GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/key.json
--- PASS: TestTokenRefresh (0.00s)
PASS src/auth/token.test.ts
tests/test_auth.py::test_token_refresh[oauth2-256] PASSED
src/auth/token.py:123: error: Incompatible types
auth.go:42: token refresh failed
KeyError: 'api_key'
commit «~h40»
sha256:«~h64»
"integrity": "sha512-«~b86»=="
golang.org/x/net v0.1.0 h1:«~b43»=
SHA256:«~b43»
request-id: req_011«~a21»
msg_01«~a22» toolu_01«~a22» chatcmpl-«~a29» call_«~a24»
resp_«~h48» fc_«~h48» rs_«~h48»
"session_id": "«~g»"
x-amz-request-id: «~U16»
x-amz-id-2: «~b75»=
claude-sonnet-4-5-20250929 meta-llama/Llama-3.1-70B-Instruct-AWQ-INT4
Qwen2.5-Coder-32B-Instruct-GPTQ
data:image/png;base64,iVBORw0KGgo«~b600»
ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI«~b43» a@b
-----BEGIN CERTIFICATE-----⏎MII«~b61»⏎«~b64»⏎«~b30»==⏎-----END CERTIFICATE-----
Cache restored from key: Linux-pip-«~h64»
Idempotency-Key: «~g»
cache_key=«~h32» primary_key=True sort_key=created_at
"nextPageToken": "«~u40»"
pk_live_«~a24»
npm_config_registry=https://r.test npm_package_version=1.2.3
sk-learn-model-selection-tutorial task-«~l20»
hf_hub_download_with_retries
git@github.com:owner/repo.git ssh://git@host:22/repo
https://registry.test:8443/@scope/pkg
http://localhost:3000/users/a@b.com
postgres://user:***@db/app postgres://u:${PW}@db
docker run -u 1000:1000 -p 8080:80 mysql:8
mysql -u root -p app
mkdir -p login/pages
  --password TEXT   The password to use
  --token TOKEN     API token
docker login --password-stdin -u bob
use --api-key to set it
secretKeyRef:⏎  name: db-credentials⏎  key: password
secretName: tls-cert-2026
secret "db-credentials-v2" not found
id-token: write
persist-credentials: false
credentials: 'same-origin'
{"password": ["This field is required."]}
{"token": "Hello", "logprob": -0.1}
"password": {"type": "string"}
["username", "password", "email"]
jsonwebtoken@9.0.2 js-tokens: ^4.0.0
"cookie": "0.7.1"
"registry-auth-token": "^5.0.2"
Collecting google-auth==2.29.0
google-auth 2.29.0
Downloading tiktoken-0.7.0-cp311-cp311-manylinux_2_17_x86_64.manylinux2014_x86_64.whl
/nix/store/«~l32»-python3
/var/folders/ab/«~l30»/T/tmp«~l8»
https://docs.google.com/document/d/«~u44»/edit
pod/api-7d9f8b6c5d-x2k9p
traceparent: 00-«~h32»-«~h16»-01
01«~U24»
0x«~h40»
ETag: "«~h32»"
nonce-«~b22»==
main.«~h20».js index-«~u8».js
_ZN4core3ptr13drop_in_place17h«~h16»E
AbstractSingletonProxyFactoryBean2Impl
token expires in 3600s
token=null password=""
Token usage: total=12345 input=1000
api key: not set
Using key id «~h16»
gpg: key «~U16»: public key imported
トークン数: 4096 パスワードが正しくありません
the secret to good code
auth: failed
feat(auth): add OAuth2 support
auth=OAuth2PasswordBearer(tokenUrl="token")
password_hash = bcrypt.hashpw(pw, salt)
token: Token<'a>,
let token = lexer.next_token()?;
pwd: /home/a
kms_key_id = "«~g»"
Sec-WebSocket-Key: «~b22»==
tokenizer: cl100k_base token: cl100k_base
Basic authentication failed
run_id=fix-token-refresh-1234 stage=auth:login
passed=12 pass=12 pass_rate=0.9
author: Jane
"signature": "«~b300»"
export TOKEN=$(cat token.txt)
password = input("Password: ")
API key: sk-...abcd
def refresh_token(self) -> Token:
token: Token = Depends(get_token)
api_key = settings.OPENAI_API_KEY
password=self._password,
apiKey: process.env.API_KEY,
secret := os.Getenv("SECRET")
token = tokens[i + 1]
password = getpass()
TOKEN = None
passwd: files systemd
/etc/passwd: Permission denied
Enter password: ********
password: [FILTERED]
GITHUB_TOKEN: ***
ANTHROPIC_API_KEY is not set
Missing ANTHROPIC_API_KEY environment variable
invalid x-api-key
{"type":"authentication_error","message":"invalid x-api-key"}
error: Authentication failed for 'https://github.com/a/b.git/'
Permission denied (publickey,password).
Token limit: 200000
token: 128000
tokens_per_minute=30000
Rate limit reached for key org-«~a24»
CSRF token missing or incorrect.
Token signature expired at 2026-01-01T00:00:00Z
token_expires_at=2026-01-01T00:00:00Z
token: 2026-01-01T00:00:00Z
secret: true
secrets: inherit
auth_method=client_secret_post
auth=basic
--auth-mode login --key-file k.pem --token-ttl 24h
--key id_ed25519
ssh -i ~/.ssh/key user@host
duplicate key value violates unique constraint "users_email_key"
Key (email)=(a@b.co) already exists.
"Key": "logs/2026/01/«~g».gz"
key=lambda x: x.id
<li key="item-«~h8»">
PRIMARY KEY (id)
public_key: «~b43»=
access_key_id: <id>
password_min_length=12
PASSWORD_RESET_URL=https://x.test/reset
bypass=true compass=north1
passenger_id=«~a20»
feature/PROJ-1234-add-oauth2-token-refresh
Successfully built «~h12»
sha512-«~b86»==
md5=«~b22»==
dpl_«~a28» prj_«~a28»
cus_«~a14» pi_«~a24» sub_«~a24»
run_«~a24» file-«~a22» batch_«~h32»
arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-«~a6»
projects/p/secrets/db-password/versions/3
i-0«~h16» vol-0«~h16»
CF-RAY: «~h16»-NRT
https://youtu.be/«~u11»
bafy«~l55»
Qm«~a44»
«~b76»⏎«~b76»⏎«~b76»⏎«~b40»
payload=«~b120»
node_id: MDEwOlJlcG9zaXRvcnk«~a12»
PR_kwDO«~u12»
«~a21»
clerk user_«~a27»
/tmp/pytest-of-a/pytest-0/test_token_«~l8»0/out
us.anthropic.claude-3-5-sonnet-20241022-v2:0
ft:gpt-4o-mini-2024-07-18:org::«~a8»
eos_token=</s> pad_token="<|endoftext|>"
"secret_scanning": {"status": "enabled"}
npm ERR! code E401 Incorrect or missing password.
Cookie: <redacted>
cookie_name=sessionid
set-cookie header missing
Authorization: required
Authorization header must start with Bearer
Bearer token_name
Basic usage/configuration
git push -u origin feature:main
sort -u a:b
sudo -u postgres psql
docker run --user node:node img
keyring: SecretService
auth.service.ts:12:5
ok  	example.com/auth	0.123s
E       assert token == 'expected'
E       AssertionError: password: mismatch
password: must be at least 8 characters
credentials: ~/.aws/credentials
secret_name=prod-db-2
hotkey=ctrl+shift+p
monkey=patched1
apiKeySource: ANTHROPIC_API_KEY
"apiKeySource":"none"
"""


class Sample(NamedTuple):
    template: str
    surrounding: str
    text: str
    secrets: list[str]

    def is_handled(self, redacted):
        """Whether no ten characters of a secret remain, or a look-alike is unchanged."""
        if not self.secrets:
            return redacted == self.text
        return not any(leaks(secret, redacted, length=10) for secret in self.secrets)


def samples(table, seed):
    for template in table.strip("\n").split("\n"):
        text, secrets = fill(template, random.Random(f"{seed}/{template}"))
        for name, surround in SURROUNDINGS.items():
            yield Sample(template, name, surround(text), secrets)


def fill(template, rng):
    """The text of a template, and the secrets in it."""
    secrets = []

    def draw(slot):
        harmless, alphabet, length = slot.groups()
        if alphabet == "g":
            value = str(uuid.UUID(int=rng.getrandbits(128), version=4))
        elif alphabet == "w":
            word = rng.choice(["Summer", "tr0ub4dor", "hunter", "Winter-is-c0ming", "P@ssw0rd"])
            value = f"{word}{rng.randrange(1000, 3000)}{rng.choice(['', '!', '#x'])}"
        else:
            value = "".join(rng.choices(ALPHABETS[alphabet], k=int(length)))
        if not harmless:
            secrets.append(value)
        return value

    return re.sub(r"«(~?)(\w)(\d*)»", draw, template.replace("⏎", "\n")), secrets
