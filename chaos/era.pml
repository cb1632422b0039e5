/* The era protocol for one exclusive name and two clients. Run it with `python -m chaos model`.
 *
 * Time is discrete, and every timer counts down, so runs have no time limit. A tick may come at any point:
 * that is every pause of a client or server, and every delay of a message. Any message may be lost.
 *
 * SERVERS 1: the server restarts empty or stale, is flushed, or is swapped for a stale, promoted copy.
 * SERVERS 2: failover and failback, in which the deposed primary goes on serving, and empty restarts.
 *            A flush or a stale restart leads only to the new era with a grace period, as an empty one may.
 * TTL is GRACE or more. A shorter ttl is a shorter window too.
 * FAULTS and GRANTS bound how many of each a run has.
 * Defining one of the NO_ names removes that rule.
 */
#define GRACE 2  /* and so the window */
#define NOBODY 2
#define ORPHAN 3 /* a request that its client has given up */

#define down(timer) timer = (timer > 0 -> timer - 1 : 0)

mtype = { none, ask, renew, release, granted, confirmed, refused };

typedef Server {
  bit recorded; /* the state record exists */
  bit known;    /* era_check.lua passes */
  bit marked;   /* INFO or the Sentinels' epoch shows a promotion, or INFO a flush */
  bit dated;    /* since the last break, a majority of witnesses was seen to name it */
  byte young;   /* until its uptime reaches GRACE */
  byte closed;  /* until the grace period ends */
  byte era, counter, holder = NOBODY, fence, life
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
byte eras = 1, faults, grants, highest;
bit fenced = 1;

#define S server[s]
#define C client[c]
#define AT server[C.to]

inline vacate(node) { node.holder = NOBODY; node.fence = 0; node.life = 0 }

inline hang_up() { C.call = none; C.to = 0; C.informed = 0; C.call_era = 0; C.call_token = 0; C.window = 0; C.term = 0 }

inline orphan(node) { if :: node.holder == c -> node.holder = ORPHAN :: else fi }

/* A later request has a new id. */
inline give_up() { orphan(server[0]); orphan(server[SERVERS - 1]) }

inline end_lease() { C.held = 0; C.era = 0; C.token = 0; C.valid = 0; C.expires = 0 }

/* transport/witnessed.py: a call counts from when its node was last vouched for, so a call
 * that relies on an older answer of the witnesses is one that was sent then, and delayed. */
inline send(what) {
  C.call = what; C.to = named; C.term = TTL;
#ifdef NO_WINDOW
  C.window = TTL
#else
  C.window = GRACE
#endif
}

/* _core/claim.py: _count_from */
inline count_from_sending() {
#ifdef NO_COUNT_FROM_SENDING
  C.window = GRACE; C.term = TTL;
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

/* leases.py: _on_renewed, and _core/claim.py: confirmed */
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

/* apply.lua. A waiter that is handed the name is an ask that runs late, and keeps the deadline of its place. */
inline run_ask() {
  if
  :: AT.holder == c -> AT.life = TTL
  :: else ->
     grants++; AT.counter++; AT.holder = c; AT.fence = AT.counter;
     AT.life = (handed && C.term > 0 -> C.term : TTL)
  fi;
  C.call = granted; C.call_era = AT.era; C.call_token = AT.fence
}

/* renew.lua. An era of 0 in the call stands for a lease that had lapsed when it was sent. */
inline run_renew() {
  if
  :: AT.holder == c || (AT.closed > 0 && C.call_era != 0 && C.call_era != AT.era && AT.fence <= C.token) ->
     AT.holder = c; AT.fence = C.token; AT.life = TTL;
     AT.counter = (C.token > AT.counter -> C.token : AT.counter);
     C.call = confirmed; C.call_era = AT.era
  :: else -> hang_up(); C.call = refused
  fi
}

inline outdate(c, s) { client[c].informed = (client[c].informed && !(client[c].call == ask && client[c].to == s)) }

/* The server stops covering a lease that nobody released. That lease may have moved to a successor. */
inline drop(s) { outdate(0, s); outdate(1, s) }

/* era.lua. The counter starts at the time when the era opens, and the clock outruns the grants. So eras are
 * in order of their start, except that a first use opens before the other server's grace period ends. */
#define OTHER server[SERVERS - 1 - s]
inline new_era(wait) {
  eras++; S.era = eras; S.recorded = 1; S.known = 1; vacate(S);
  S.dated = 0; S.marked = 0; S.young = 0; /* not read again before the next loss */
#ifndef NO_GRACE
  S.closed = wait;
#endif
#ifndef NO_CLOCK_IN_TOKENS
  S.counter = (wait == 0 && OTHER.closed > 0 -> 2 * OTHER.era - 1 : 2 * eras) * (GRANTS + 1)
#endif
}

/* Of a stale copy, era.lua keeps only the counter and the grace period, and the new ones outweigh both. */
inline lose_state(node, stale) {
  faults++; node.dated = 0; node.closed = 0; node.recorded = stale; vacate(node);
#ifdef NO_IDENTITY_CHECK
  node.known = stale
#else
  node.known = 0; node.era = 0; node.counter = 0
#endif
}

#ifdef NO_UPTIME_CHECK
#define OLD 1
#else
#define OLD (S.young == 0)
#endif
#ifdef NO_MARK_CHECK
#define UNMARKED 1
#else
#define UNMARKED (!S.marked)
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
  /* The clients are alike, so the first grant may as well go to the first. */
  :: d_step { C.call == none && !C.held && (c == 0 || grants > 0) -> send(ask); C.informed = (SERVERS > 1) }
  :: d_step { C.call == none && C.held -> send(renew); C.call_era = (C.valid > 0 -> C.era : 0) }
  :: d_step { C.call == none && C.held -> end_lease(); C.call = release; C.to = named }
#ifdef NO_VOUCHING
  :: d_step { C.call == renew && C.to == named -> C.to = 1 - named }
#endif

  :: atomic {
       C.call == ask && AT.known && (AT.holder == c || (AT.holder == NOBODY && !AT.closed && grants < GRANTS)) ->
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
  /* First use, as a client that has never seen this server takes it. */
  :: d_step { !S.known && !S.recorded && OLD && UNMARKED && (s == named || faults > 0) -> new_era(0) }
  :: d_step { !S.known && DATED && (s == named || faults > 0) -> new_era(GRACE) }

  :: d_step { faults < FAULTS && MAY_RESTART -> lose_state(S, 0); S.marked = 0; S.young = GRACE }
#if SERVERS == 1
  :: d_step { faults < FAULTS -> lose_state(S, 1); S.marked = 0; S.young = GRACE }
  :: d_step { faults < FAULTS -> lose_state(S, 0); S.marked = 1; S.young = 0 }
  :: d_step { faults < FAULTS -> lose_state(S, 1); S.marked = 1; S.young = 0 }
#else
  :: d_step { !S.known && !S.dated && s == named -> S.dated = 1 }
  :: d_step { faults < FAULTS && s != named && !promoted -> lose_state(S, 0); S.marked = 1; S.young = 0; promoted = 1 }
  :: d_step { s != named && promoted -> named = s; promoted = 0 }
#endif
  od
}

inline age_client(c) {
  down(client[c].valid); down(client[c].expires); down(client[c].window); down(client[c].term)
}

inline age_server(s) {
  if :: server[s].young == 1 || server[s].closed == 1 || server[s].life == 1 -> drop(s) :: else fi;
  down(server[s].young); down(server[s].closed); down(server[s].life);
  if :: server[s].life == 0 -> vacate(server[s]) :: else fi
}

#define one_holder (client[0].valid == 0 || client[1].valid == 0)

init {
  atomic {
    server[0].recorded = 1; server[0].known = 1; server[0].era = 1; server[0].counter = GRANTS + 1;
    run Caller(0); run Caller(1); run Node(0);
#if SERVERS > 1
    server[1].marked = 1; run Node(1)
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
