"""The prefixes and formats of providers' keys."""

# Each kind with the prefixes of its keys. What follows a prefix must be long and look random.
PREFIXES = {
    "anthropic_key": "sk-ant-",
    "openai_key": "sk-proj- sk-svcacct- sk-admin- sk-None-",
    "openrouter_key": "sk-or-",
    "model_api_key": """
        sk- gsk_ xai- pplx- r8_ nvapi- csk- fw_ tgp_v1_ tvly- jina_ pcsk_ lsv2_ ls__ esecret_
        wandb_v1_ e2b_ rpa_ ABSK bedrock-api-key- llx- bce-v3/ sgp_ sgamp_
    """,
    "huggingface_token": "hf_ api_org_",
    "google_key": "AIza GOCSPX- ya29. 1//0 AQ.Ab 4/0A",
    "github_token": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "gitlab_token": """
        glpat- gldt- glrt- glrtr- glcbt- glptt- glft- glimt- glagent- gloas- glsoat- glffct-
        glwt- GR1348941
    """,
    "slack_token": "xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs- xapp- xwfp-",
    "stripe_key": "sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_",
    "webhook_secret": "whsec_ whsk_",
    "nexus_token": "nxs_",
    "registry_token": """
        npm_ pypi- rubygems_ dckr_pat_ dckr_oat_ CLOJARS_ AKCp cmVmdGtu jsrp_ jsrw_
    """,
    "cloud_token": """
        dop_v1_ doo_v1_ dor_v1_ fo1_ fm1a_ fm1r_ fm2_ HRKU- nfp_ nfc_ nfo_ nfu_ rnd_ vcp_ vck_
        vci_ vca_ vcr_ cfk_ cfut_ cfat_ tskey- pul- AVNS_ napi_ npg_ sbp_ sb_secret_ pscale_tkn_
        pscale_pw_ pscale_oauth_ xau_ dapi LTAI AKID AQVN ddp_ sha256~ ico- tk-us-
    """,
    "vault_token": """
        hvs. hvb. hvr. dp.pt. dp.st. dp.ct. dp.sa. dp.scim. dp.audit. ops_eyJ AGE-SECRET-KEY-
    """,
    "monitoring_token": """
        glsa_ glc_ eyJrIjoi sntrys_ sntryu_ sntrya_ NRAK- NRII- NRIQ- NRAA- dt0c01. dt0s01.
        dt0s16. phx_ phs_ squ_ sqp_ sqa_ hcaik_ hcxik_ pnu_ pnb_ pylf_v1_ xaat- xapt-
    """,
    "ci_token": "CCIPAT_ CCIPRJ_ bkua_ bkct_ bkaa_ ATATT ATCTT ATBB BBDC- tfp_ endr+",
    "api_key": """
        SG. xkeysib- xsmtpsib- re_ mlsn. key- shpat_ shpca_ shppa_ shpss_ sq0atp- sq0csp- EAAA
        lin_api_ lin_oauth_ ntn_ secret_ figd_ figu_ PMAK- PMAT- pat-na1- pat-eu1- sl. sk.eyJ
        CFPAT- duffel_live_ duffel_test_ shippo_live_ shippo_test_ EZAK EZTK FLWSECK- FLWSECK_
        rdme_
        access-sandbox- access-production- access-development- fio-u- apify_api_ waka_ fc-
        APP_USR- p8e- dnkey- ory_ ptlc_ ptla_ sess- y0_ akab- mfa.
        sk_ ak- ak_ pdl_live_apikey_ pdl_sdbx_apikey_ tr_dev_ tr_prod_ signkey-
    """,
}

# These also begin ordinary names, so more is asked of what follows them.
AMBIGUOUS_PREFIXES = {
    *("key-", "secret_", "re_", "sl.", "fc-", "fw_", "ak-", "ak_", "ico-", "mfa.", "sess-", "y0_"),
}

# What follows these can hold any run of "+", "/" and "=".
BASE64_PREFIXES = {
    *("ABSK", "bedrock-api-key-", "glc_", "sntrys_", "fm1a_", "fm1r_", "fm2_", "ops_eyJ"),
    *("eyJrIjoi", "xoxd-", "EAAA", "ATATT", "ATCTT", "endr+", "whsec_"),
}

# Keys that are recognised by their whole format.
FORMS = {
    "jwt": r"eyJ[\w-]{8,2048}+(?:\.{1,2}[\w-]{3,}+){1,4}",
    "paseto_token": r"v[1-4]\.(?:local|public)\.[\w.-]{40,}+",
    "amazon_token": r"Atz[ar]\|[\w-]{40,}+|amzn\.mws\.[0-9a-f-]{36}",
    "salesforce_token": r"00D[A-Za-z0-9]{12,15}![\w.]{40,}+",
    "cloudflare_key": r"v1\.0-[0-9a-f]{24}-[0-9a-f]{100,}+",
    "launchdarkly_key": r"(?:sdk|mob)-[0-9a-f]{8}-[0-9a-f-]{27}\b",
    "braintree_token": r"access_token\$(?:production|sandbox)\$\w{16}\$[0-9a-f]{32}",
    "infisical_token": r"st\.[0-9a-f-]{24,36}\.[0-9a-f]{32}\.[0-9a-f]{32}",
    "zhipu_key": r"[0-9a-f]{32}\.[A-Za-z0-9]{16}\b",
    "astra_token": r"AstraCS:[A-Za-z]{24}:[0-9a-f]{64}",
    "asana_token": r"[12]/\d{16}(?:/\d{16})?:[0-9a-f]{32}\b",
    "clickup_token": r"pk_\d{6,9}_[A-Z0-9]{32}\b",
    "zoho_token": r"100\d\.[0-9a-f]{32}\.[0-9a-f]{32}\b",
    "twitch_token": r"oauth:[a-z0-9]{30}\b",
    "twitter_token": r"A{19,22}[B-Za-z0-9][A-Za-z0-9]{0,60}+%[23][A-Za-z0-9%]{30,}+",
    "fal_key": r"[0-9a-f]{8}-[0-9a-f-]{27}:[0-9a-f]{32}\b",
    "onepassword_key": r"A3-[A-Z0-9]{6}-[A-Z0-9-]{23,32}\b",
    "aws_key": r"(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "aws_session_token": r"(?:IQoJb3JpZ2lu|F[wQ]oGZXIvYXdz)[\w+/%]{40,}+=*+",
    "azure_secret": r"[\w~.]{3}\dQ~[\w~.-]{31,34}|[A-Za-z0-9]{52}JQQJ9[A-Za-z0-9]{19,}+=*+",
    "telegram_token": r"(?:bot)?\d{6,12}:A[\w-]{32,}+",
    "discord_token": r"[MNO][A-Za-z0-9]{22,27}\.[\w-]{6}\.[\w-]{27,}+",
    "terraform_token": r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,}+",
    "twilio_key": r"SK[0-9a-f]{32}\b",
    "mailchimp_key": r"[0-9a-f]{32}-us\d{1,2}\b",
    "airtable_token": r"pat[A-Za-z0-9]{14}\.[0-9a-f]{64}",
    "facebook_token": r"EAA[B-Za-z][A-Za-z0-9]{80,}+",
    "firebase_key": r"AAAA[\w-]{7}:APA91[\w-]{100,}+",
    "nuget_key": r"oy2[a-z0-9]{43}\b",
    "crates_token": r"cio[A-Za-z0-9]{32}\b",
    "legacy_vault_token": r"s\.(?=[a-zA-Z]*\d)[A-Za-z0-9]{24}\b",
    "llama_key": r"LLM\|\d{10,20}\|[\w-]{20,}+",
    "k3s_token": r"K10[0-9a-f]{64}::\w{1,16}:\w{16,}+",
    "nats_seed": r"S[UAO]A[A-Z2-7]{55}\b",
    "password_hash": (
        r"\$(?:2[aby]\$\d\d|argon2(?:id|i|d)\$v=\d\d\$[\w=,]{1,40}|[56y])\$[\w./+$=]{40,}+"
    ),
    # "-----BEGIN", with the kinds of private key, after a second round of base64.
    "private_key": r"LS0tLS1CRUdJTiB(?:SU0EgUFJJ|QUklWQVRF|FQyBQUklW|PUEVOU1NI)[\w+/]++=*+",
}
