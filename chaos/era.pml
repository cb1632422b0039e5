/* The era protocol for one exclusive name and two clients. Run it with `python -m chaos model`.
 *
 * Time is discrete, and every timer stops at a bound, so runs have no time limit. A tick may come at any point:
 * that is every pause of a client or server, and every delay of a message. Any message may be lost.
 *
 * SERVERS 1: the server restarts empty or stale, has its records deleted or flushed, loads a snapshot, or is swapped
 *            for a stale, promoted copy.
 * SERVERS 2: failover and failback, in which the deposed primary goes on serving, and empty restarts.
 * GRACE0, TTL0, GRACE1 and TTL1 are the two clients' settings. Any era may also be started by a third client,
 * on another name, whose grace is 0.
 * FAULTS and GRANTS bound how many of each a run has.
 * Defining one of the NO_ names removes that rule.
 */
#ifdef NO_STAGED_CHANGE /* the client with the longer grace does not shorten its ttl */
#undef TTL1
#define TTL1 GRACE1
#endif
#define LONGEST GRACE1 /* GRACE0 is no longer */
#define GRACE(c) (c -> GRACE1 : GRACE0)
#define TTL(c) (c -> TTL1 : TTL0)
#define WINDOW(c) (GRACE(c) < TTL(c) -> GRACE(c) : TTL(c))
#define NOBODY 2
#define ORPHAN 3 /* a request that its client has given up */

#define up(age) age = (age < LONGEST -> age + 1 : LONGEST)
#define down(timer) timer = (timer > 0 -> timer - 1 : 0)

mtype = { none, ask, renew, release, granted, confirmed, refused };

typedef Server {
  bit known;    /* era_check.lua passes */
  bit provable; /* nothing shows that it was promoted or flushed, or has had records, since its start */
  bit dated;    /* since the last break, a majority of witnesses was seen to name it */
  byte uptime;
  byte age;     /* of the last loss */
  byte era, counter, holder = NOBODY, fence, life;
  bit survivor  /* the holder's record is from an earlier era */
}

typedef Client {
  bit held;
  byte era, token, valid, expires;
  /* Its one call, and then the reply. `window` and `term` run from the sending. */
  mtype call = none;
  bit to;
  bit informed; /* `to` was vouched for after it last dropped a holder */
  byte call_era, call_token, window, term
}

Server server[SERVERS];
Client client[2];
bit named;    /* by a majority of the Sentinels, or of the Cluster's primaries */
bit promoted; /* the other server has been promoted, and the majority does not know yet */
byte eras = 1, faults, highest;
byte grants; /* stands for the clock that tokens follow, since it only rises */
bit fenced = 1;

#define S server[s]
#define C client[c]
#define AT server[C.to]

inline vacate(node) { node.holder = NOBODY; node.fence = 0; node.life = 0; node.survivor = 0 }

inline hang_up() { C.call = none; C.to = 0; C.informed = 0; C.call_era = 0; C.call_token = 0; C.window = 0; C.term = 0 }

inline orphan(node) { if :: node.holder == c -> node.holder = ORPHAN :: else fi }

/* A later request has a new id. */
inline give_up() { orphan(server[0]); orphan(server[SERVERS - 1]) }

inline end_lease() { C.held = 0; C.era = 0; C.token = 0; C.valid = 0; C.expires = 0 }

/* transport/witnessed.py: a call counts from when its node was last vouched for, so a call
 * that relies on an older answer of the witnesses is one that was sent then, and delayed. */
inline send(what) {
  C.call = what; C.to = named; C.term = TTL(c);
#ifdef NO_WINDOW
  C.window = TTL(c)
#else
  C.window = WINDOW(c)
#endif
}

/* A grant or a renewal counts from when it was sent. */
inline count_from_sending() {
#ifdef NO_COUNT_FROM_SENDING
  C.window = WINDOW(c); C.term = TTL(c);
#endif
  C.valid = C.window; C.expires = C.term;
  if
  :: C.valid > 0 -> fenced = (fenced && C.token >= highest); highest = C.token
  :: else
  fi
}

inline on_granted() {
  if
#if SERVERS == 1 || defined(NO_VOUCHING_AFTER_DROP)
  :: C.window > 0 ->
#else
  :: C.window > 0 && C.informed ->
#endif
     C.held = 1; C.era = C.call_era; C.token = C.call_token;
     fenced = (fenced && C.token > highest);
     count_from_sending()
  :: else
  fi
}

/* A lease that has lapsed cannot be taken into another era. */
inline on_confirmed() {
  if
#ifdef NO_FINAL_LAPSE
  :: C.expires > 0 ->
#else
  :: C.expires > 0 && (C.call_era == C.era || C.valid > 0) ->
#endif
     C.era = C.call_era; count_from_sending()
  :: else -> end_lease(); give_up()
  fi
}

#ifdef NO_GRACE
#define OPEN 1
#else
#define OPEN (AT.age >= GRACE(c))
#endif
#define REGRANTS (AT.holder == c && !AT.survivor)

/* apply.lua. A waiter that is handed the name is an ask that runs late, and keeps the deadline of its place. */
inline run_ask() {
  if
  :: REGRANTS -> AT.life = TTL(c)
  :: else ->
     grants++; AT.holder = c; AT.survivor = 0;
#ifdef NO_CLOCK_IN_TOKENS
     AT.counter++; AT.fence = AT.counter;
#else
     AT.fence = grants;
#endif
     AT.life = (handed && C.term > 0 -> C.term : TTL(c))
  fi;
  C.call = granted; C.call_era = AT.era; C.call_token = AT.fence
}

/* renew.lua. An era of 0 in the call stands for a lease that had lapsed when it was sent. */
inline run_renew() {
  if
  :: AT.holder == c || (AT.age < GRACE(c) && C.call_era != 0 && C.call_era != AT.era && AT.fence <= C.token) ->
     AT.holder = c; AT.survivor = 0; AT.fence = C.token; AT.life = TTL(c);
     C.call = confirmed; C.call_era = AT.era
  :: else -> hang_up(); C.call = refused
  fi
}

/* The server stops covering a lease that nobody released, which may have moved to a successor: it drops a holder,
 * or the client's grace period ends. */
#define ENDS_COVER(c, s) (server[s].life == 1 || (server[s].known -> server[s].age : server[s].uptime) + 1 == GRACE(c))
inline outdate(c, s) {
  client[c].informed = (client[c].informed && !(client[c].call == ask && client[c].to == s && ENDS_COVER(c, s)))
}

/* era.lua. What has survived stays. Running it also leaves the marker in the script cache. */
inline new_era(since) {
  eras++; S.era = eras; S.known = 1; S.dated = 0; S.age = since; S.survivor = (S.holder != NOBODY);
#ifndef NO_MARKER
  S.provable = 0; S.uptime = 0
#endif
}

inline lose_state(noticed) {
  faults++; S.dated = 0; S.counter = 0;
  if :: noticed -> S.known = 0; S.era = 0; S.age = 0 :: else fi
}

/* An old copy may show nobody, a request that has since been given up, or the holder with an earlier deadline. */
inline go_back() {
  if
  :: vacate(S)
  :: vacate(S); S.holder = ORPHAN; S.life = 2
  :: S.holder != NOBODY -> S.life = 1
  :: S.holder != NOBODY
  fi
}

#ifdef NO_IDENTITY_CHECK
#define SEES_RESTART 0
#else
#define SEES_RESTART 1
#endif
#ifdef NO_CANARY
#define SEES_RELOAD 0
#else
#define SEES_RELOAD 1
#endif
#ifdef NO_UPTIME_CHECK
#define SINCE_START LONGEST
#else
#define SINCE_START S.uptime
#endif
#ifdef NO_PROMOTION_CHECK
#define promote() S.provable = 1; S.uptime = LONGEST
#else
#define promote() S.provable = 0; S.uptime = 0
#endif
#if SERVERS == 1 || defined(NO_WITNESS)
#define DATED 1
#else
#define DATED S.dated
#endif
/* An assumption, not a rule: a restart wipes the mark of a promotion that the majority has yet to learn of. */
#ifdef NO_ASSUMPTION_ON_RESTARTS
#define MAY_RESTART (s == named || promoted)
#else
#define MAY_RESTART (s == named)
#endif

proctype Caller(bit c) {
  bit handed;
end:
  do
  /* Where the clients are alike, the first grant may as well go to the first. */
  :: d_step { C.call == none && !C.held && (c == 0 || grants > 0 || GRACE0 != GRACE1) -> send(ask); C.informed = (SERVERS > 1) }
  :: d_step { C.call == none && C.held -> send(renew); C.call_era = (C.valid > 0 -> C.era : 0) }
  :: d_step { C.call == none && C.held -> end_lease(); C.call = release; C.to = named }
#ifdef NO_VOUCHING
  :: d_step { C.call == renew && C.to == named -> C.to = 1 - named }
#endif

  :: atomic {
       C.call == ask && AT.known && (REGRANTS || ((AT.holder == NOBODY || AT.holder == c) && OPEN && grants < GRANTS)) ->
       if :: handed = 1 :: skip fi;
       d_step { run_ask(); handed = 0 }
     }
  :: d_step { C.call == renew && AT.known -> run_renew() }
  :: d_step { C.call == release -> if :: AT.holder == c -> vacate(AT) :: else fi; give_up(); hang_up() }

  :: d_step { C.call == granted -> on_granted(); hang_up() }
  :: d_step { C.call == confirmed -> on_confirmed(); hang_up() }
  :: d_step { C.call == refused -> end_lease(); give_up(); hang_up() }
  :: d_step { C.call != none -> if :: C.call == release -> give_up() :: else fi; hang_up() }
  od
}

proctype Node(bit s) {
end:
  do
  :: d_step { !S.known && S.provable && (s == named || faults > 0) -> new_era(SINCE_START) }
  :: d_step { !S.known && DATED && (s == named || faults > 0) -> new_era(0) }
#ifdef NO_OWN_GRACE /* whoever starts the era sets one opening time for all */
  :: d_step { !S.known -> new_era(LONGEST) }
#endif

  :: d_step { faults < FAULTS && MAY_RESTART -> lose_state(1); vacate(S); S.provable = 1; S.uptime = 0 }
#if SERVERS == 1
  :: atomic { faults < FAULTS -> lose_state(SEES_RESTART); go_back(); S.provable = 1; S.uptime = 0 }
  :: d_step { faults < FAULTS -> lose_state(1); vacate(S) }
  :: atomic { faults < FAULTS -> lose_state(SEES_RELOAD); go_back() }
  :: atomic { faults < FAULTS -> lose_state(1); go_back(); promote() }
#else
  :: d_step { !S.known && !S.dated && s == named -> S.dated = 1 }
  :: d_step { faults < FAULTS && s != named && !promoted -> lose_state(1); vacate(S); promote(); promoted = 1 }
  :: d_step { s != named && promoted -> named = s; promoted = 0 }
#endif
  od
}

inline age_client(c) {
  down(client[c].valid); down(client[c].expires); down(client[c].window); down(client[c].term)
}

inline age_server(s) {
  outdate(0, s); outdate(1, s); down(server[s].life);
  if :: server[s].known -> up(server[s].age) :: else fi;
  if :: server[s].provable -> up(server[s].uptime) :: else fi;
  if :: server[s].life == 0 -> vacate(server[s]) :: else fi
}

#define one_holder (client[0].valid == 0 || client[1].valid == 0)

init {
  atomic {
    server[0].known = 1; server[0].era = 1; server[0].age = LONGEST;
    run Caller(0); run Caller(1); run Node(0);
#if SERVERS > 1
    run Node(1)
#endif
  }
end:
  do
  :: d_step {
       age_client(0); age_client(1); age_server(0);
#if SERVERS > 1
       age_server(1)
#endif
     }
  :: atomic { !one_holder -> assert(one_holder) }
#ifndef OVERLAPS_ONLY
  :: atomic { !fenced -> assert(fenced) }
#endif
  od
}
